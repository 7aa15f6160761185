"""Helpers that run the engine's jobs synchronously."""

from st.engine.requests import Branch, DecodeRequest
from st.engine.scheduler import Scheduler


def run_job(job):
    """Run `job` on a new scheduler, and return its result."""
    return Scheduler(1).submit(job).result()


def gather_jobs(jobs):
    """Return a job that runs `jobs` concurrently, and returns the list of their results."""
    return (yield list(jobs))


def compute_forced_log_probs(context, tokens):
    """Return the log-probabilities of the whole vocabulary, after the prompt and after each of `tokens`."""
    branch = Branch([*context.prompt, *tokens])
    request = DecodeRequest(
        context.runner, context.encoding, [branch], len(tokens) + 1, return_distribution=True
    )
    return context.runner.decode([request])[0][0].distribution
