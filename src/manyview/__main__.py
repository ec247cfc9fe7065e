from manyview.cli import main

main()
