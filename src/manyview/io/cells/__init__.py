"""The files of single-cell and omics tools: Cell Ranger's matrices, AnnData and MuData."""
