"""The driver of each job: it checks the request, prepares the data, starts the workers and retries."""
