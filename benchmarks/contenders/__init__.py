"""One module for each way to do the work. Each has `run(workload, url, folder)`, and runs in a fresh process."""
