"""Distances on the globe."""

import numpy as np
from numpy.typing import ArrayLike

from pulse_utils.measures.clock import Floats

EARTH_RADIUS_KM = 6371.0


def haversine_km(latitude: ArrayLike, longitude: ArrayLike, to_latitude: ArrayLike, to_longitude: ArrayLike) -> Floats:
    lat, lon, to_lat, to_lon = (np.radians(angle) for angle in (latitude, longitude, to_latitude, to_longitude))
    chord = np.sin((to_lat - lat) / 2) ** 2 + np.cos(lat) * np.cos(to_lat) * np.sin((to_lon - lon) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(chord, 1)))
