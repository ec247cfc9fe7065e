site_name: manyview
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false  # which would come from the network
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight: {noclasses: true}, toc: {permalink: true}]
hooks: [docs/hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            docstring_section_style: list
            docstring_options: {warnings: false}
nav:
  - index.md
  - Guides: [tables.md, cells.md, batches.md, mixed.md, search.md, images.md, molecules.md, video.md, few-labels.md, judging.md, explaining.md, fair-scores.md, export.md, long-runs.md]
  - Reference: [commands.md, options.md, recipes.md, api.md, methods.md, limits.md]
  - benchmarks.md
  - contributing.md
extra_css: [manual.css]
