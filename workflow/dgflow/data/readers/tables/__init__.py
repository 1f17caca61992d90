"""Read a dataset's tables and arrays as labelled examples.

Start at `data_files`, which chooses the files and hands each to `labelled_table`. That finds each
row's domain and label (`row_labels`), leaves out some rows (`row_selection`), and reads the
features of the others (`dataset_features`). `table` gives the columns their roles.
"""
