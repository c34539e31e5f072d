"""A ray tracer for spheres: the nearest hit of each pixel, a shadow ray, and diffuse shading."""

import numpy as np

FAMILY = "graphics"
SIZES = {'small': {'N': 7, 'M': 9, 'S': 4}, 'bench': {'N': 600, 'M': 800, 'S': 64}}
ARGS = {'centres': 'float64[S, 3]', 'radii': 'float64[S]', 'image': 'float64[N, M]'}


def make_inputs(rng, N, M, S):
    centres = rng.uniform(-4, 4, (S, 3)) + np.array([0, 0, 10])
    return {"centres": centres, "radii": rng.uniform(0.3, 0.8, S), "image": np.zeros((N, M))}


def kernel(centres, radii, image):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            u = (np.float64(x) + 0.5) / image.shape[1] - 0.5
            v = (np.float64(y) + 0.5) / image.shape[0] - 0.5
            w = 1.0 / np.sqrt(u * u + v * v + 1.0)
            u *= w
            v *= w
            nearest = 1e30
            hit = -1
            for s in range(radii.shape[0]):
                along = u * centres[s, 0] + v * centres[s, 1] + w * centres[s, 2]
                gap = along * along + radii[s] ** 2 - centres[s, 0] ** 2 - centres[s, 1] ** 2 - centres[s, 2] ** 2
                if gap > 0.0:
                    distance = along - np.sqrt(max(gap, 0.0))
                    if distance < nearest:
                        nearest = distance
                        hit = s
            if hit >= 0:
                light = max((centres[hit, 1] - nearest * v) / radii[hit], 0.0)
                for s in range(radii.shape[0]):
                    aside = (centres[s, 0] - nearest * u) ** 2 + (centres[s, 2] - nearest * w) ** 2
                    if s != hit and centres[s, 1] < nearest * v and aside < radii[s] ** 2:
                        light = 0.0
                        break
                image[y, x] = 0.1 + light
