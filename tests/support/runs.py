def contents(run):
    """All of a run's records but their timings."""
    return [record.model_dump(exclude={"seconds"}) for record in run.records()]
