from manyview.cli import program

program()
