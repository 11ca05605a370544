"""Running a graph, on threads or on Dask."""
