"""How the random tests use Hypothesis."""

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st


def with_randoms(count, first_seed):
    """Makes a function of a `Random` into one that runs it so often, and does not shrink a failure."""
    options = settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    return lambda check: seed(first_seed)(options(given(st.randoms(use_true_random=True))(check)))
