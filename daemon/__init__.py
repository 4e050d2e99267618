"""Processes, sockets and clocks: everything that runs the pipeline on live cameras."""
