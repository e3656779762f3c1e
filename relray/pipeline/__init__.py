"""The job: list what is to do, stream it through the models on Ray Data, and commit it."""
