"""A cascade of biquad filters on each channel of a recording, then a compressor that follows its envelope."""

import numpy as np

FAMILY = "audio"
SIZES = {'small': {'C': 3, 'N': 25, 'S': 2}, 'bench': {'C': 32, 'N': 100000, 'S': 6}}
ARGS = {'sound': 'float64[C, N]', 'taps': 'float64[S, 5]', 'peaks': 'float64[C]'}


def make_inputs(rng, C, N, S):
    taps = np.array([0.8, 0.2, 0.1, -0.3, 0.2]) + rng.uniform(-0.05, 0.05, (S, 5))
    return {"sound": rng.standard_normal((C, N)), "taps": taps, "peaks": np.zeros(C)}


def kernel(sound, taps, peaks):
    for c in range(sound.shape[0]):
        for s in range(taps.shape[0]):
            first = 0.0
            second = 0.0
            for i in range(sound.shape[1]):
                sample = sound[c, i]
                out = taps[s, 0] * sample + first
                first = taps[s, 1] * sample - taps[s, 3] * out + second
                second = taps[s, 2] * sample - taps[s, 4] * out
                sound[c, i] = out
        envelope = 0.0
        for i in range(sound.shape[1]):
            envelope = max(abs(sound[c, i]), 0.999 * envelope)
            if envelope > 1.0:
                sound[c, i] /= np.sqrt(envelope)
            peaks[c] = max(peaks[c], envelope)
