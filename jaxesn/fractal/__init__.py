"""Mayer and Obst, "Analyzing echo-state networks using fractal dimension"."""

from ..analysis import Scaling, correlation_dimension
from ..reservoirs import ArithmeticCoder
from .coding import capacity, compress, decode, decompress, digits, encode, interval
from .dimension import Information, box_dimension, information, lyapunov_dimension
from .grids import PAPER_SCALES, density
from .landscape import Design, Surface, design, surface
from .separation import Overlap, SupportVectors, forgets, overlap, support_vectors
from .states import Sample, paper_network, sample, square_images, state_chunks
from .symbols import IID, Markov, Source, words

__all__ = [
    "IID", "PAPER_SCALES", "ArithmeticCoder", "Design", "Information", "Markov", "Overlap",
    "Sample", "Scaling", "Source", "SupportVectors", "Surface", "box_dimension", "capacity",
    "compress", "correlation_dimension", "decode", "decompress", "density", "design", "digits",
    "encode", "forgets", "information", "interval", "lyapunov_dimension", "overlap",
    "paper_network", "sample", "square_images", "state_chunks", "support_vectors", "surface",
    "words",
]  # fmt: skip
