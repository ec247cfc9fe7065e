"""The words that people use for missing cells, id columns and label columns."""

import re

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "<NA>", "#N/A", "NULL", "null")
# The numbers that stand for a missing value, if they lie far from all the others.
NINES = (-99.0, -999.9, -999.25, *(sign * (10.0**digits - 1) for digits in range(3, 8) for sign in (1, -1)))

_SAMPLE = "sample|patient|subject|participant|donor|specimen|individual|barcode|cell|mouse"
SAMPLE_COLUMN = re.compile(rf"({_SAMPLE})s?([ _.-]?(id|name|no|number|code))?", re.IGNORECASE)
# A name for the column of row names, which may be those of samples or of features.
ID_COLUMN = re.compile(rf"{SAMPLE_COLUMN.pattern}|ids?|index|row[ _.]?names?|.*[ _.]id|geneid|id_ref", re.IGNORECASE)
UNNAMED_COLUMN = re.compile(r"|Unnamed: 0|\.\.\.1")
ROW_NAME_HEADING = re.compile(rf"{ID_COLUMN.pattern}|name|genes?|features?|probe|protein|variable", re.IGNORECASE)
LABEL_COLUMN = re.compile(
    r"(true|class)?[ _.]?(labels?|class)|classid|target|outcome|diagnosis|group|condition|category|cluster"
    r"|(sub|cell[ _.]?)type|y|gt|gnd|(ground_?)?truth",
    re.IGNORECASE,
)
# The headings of a long table, which has a row for each value.
FEATURE_COLUMN = re.compile(
    r"(feature|variable|gene|protein|peptide|metabolite|analyte|probe|marker)s?([ _.-]?(id|name|symbol))?",
    re.IGNORECASE,
)
VALUE_COLUMN = re.compile(r"values?|counts?|expr(ession)?|abundance|intensity|concentration", re.IGNORECASE)
VIEW_COLUMN = re.compile(r"views?|assay|modality|omics?", re.IGNORECASE)
# Names that programs make up, which prove nothing by being the same in two files.
MADE_UP_NAME = re.compile(r"([vxfc]|col|column|var|feat|feature|dim|pc)?[ _.]?\d+", re.IGNORECASE)
# As whole words, which a capital may begin: MissingStatus is one, and missense or emission is not.
MARKER_VARIABLE = re.compile(
    r"(?i:ind|index|idx|folds?)|(?:.*(?:_|(?=[A-Z]))|is|view|data)?"
    r"(?i:(?:masks?|miss|missing|present|observed|avail|available|availability)(?:status|views?|mat|matrix|ind|index)?)"
    r"(?:(?:[_\d]|[A-Z][a-z]).*)?"
)
# What counting tools write about each feature, beside the samples' columns.
ANNOTATION_COLUMN = re.compile(
    r"(effective[ _.]?|gene[ _.]?)?length|chr(om(osome)?)?|start|end|strand|description"
    r"|(gene[ _.]?)?(name|symbol|biotype)|(hgnc|hugo)_symbol|entrez_gene_id|transcript_id.*",
    re.IGNORECASE,
)
SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|mean|average|median|st\.? ?dev", re.IGNORECASE)
