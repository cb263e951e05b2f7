"""The observation encodings of the benchmark tasks are equal exactly if their inputs have the same meaning."""

import pytest

from domains import Beach, FlagCollection, Foraging, GaussianSqueeze, LAssembly, SimpleSpread, SpeakerListener


def test_inputs_with_different_meanings_have_different_encodings():
    domains = [Beach(), FlagCollection(), GaussianSqueeze(), LAssembly(), SimpleSpread(), SpeakerListener()]
    domains += [Foraging(), Foraging(sight=2), Foraging(sight=3)]
    encodings = {domain.spec.observation_encoding for domain in domains}
    assert len(encodings - {""}) == len(domains)


@pytest.mark.parametrize(
    ("domain", "changes"),
    [
        (Beach(), {"agents": 7, "capacity": 2, "minority": 0.3}),
        (FlagCollection(), {"steps": 50}),
        (GaussianSqueeze(), {"agents": 7, "mu": 20}),
        (LAssembly(), {"agents": 3, "physics": "pymunk", "obstacles": [(600, 650, 40)]}),
        (SimpleSpread(), {"agents": 5, "local_ratio": 0.1}),
        (SpeakerListener(), {"steps": 50}),
        (Foraging(), {"agents": 3, "size": 12, "cooperative": True, "max_level": 3}),
        (Foraging(), {"sight": 8}),
        (Foraging(sight=2), {"size": 12}),
    ],
    ids=str,
)
def test_encoding_is_independent_of_settings_that_preserve_the_meaning(domain, changes):
    assert domain.replace(**changes).spec.observation_encoding == domain.spec.observation_encoding
