"""Gaussians with a full or a diagonal covariance, in the local coordinates u: x = mean + A u, u ~ N(0, I).

The sufficient statistics are u_i, (u_i^2 - 1) / sqrt 2 and u_i u_j: centred and orthonormal. A regression on them
is a quadratic model g'u + u'Hu / 2. The diagonal family has no u_i u_j, and its matrices are vectors.
"""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array
from zonat_server.estimators.stein import pair_products, symmetric

SCALES = (1e-12, 1e9)
THINNEST = 1e-6


@dataclass(frozen=True)
class FullGaussian:
    """A = diag(scales) @ root, where root is the symmetric square root of the correlation matrix.

    Of all whitenings this one keeps u_i closest to x_i, so an objective with few interactions has few coefficients.
    """

    mean: Array
    scales: Array
    root: Array
    inverse_root: Array

    @classmethod
    def standard(cls, mean: Array) -> "FullGaussian":
        return cls(mean, np.ones(len(mean)), np.eye(len(mean)), np.eye(len(mean)))

    @staticmethod
    def statistics(local: Array) -> Array:
        squares = pair_products(local) - pair_products(np.eye(local.shape[1])).sum(axis=0)
        return np.hstack([local, squares / np.sqrt(2)])

    def quadratic(self, coefficients: Array) -> tuple[Array, Array]:
        size = len(self.mean)
        return coefficients[:size], np.sqrt(2) * symmetric(coefficients[size:], size)

    @property
    def factor(self) -> Array:
        return self.scales[:, None] * self.root

    @property
    def covariance(self) -> Array | None:
        return self.factor @ self.factor.T

    def from_local(self, local: Array) -> Array:
        return self.mean + local @ self.factor.T

    def to_local(self, points: Array) -> Array:
        return (points - self.mean) / self.scales @ self.inverse_root

    def model_to_local(self, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        return gradient @ self.factor, self.factor.T @ hessian @ self.factor

    def model_at(self, gradient: Array, hessian: Array, point: Array) -> tuple[Array, Array]:
        """The derivatives in x of a local model."""
        inverse = self.inverse_root / self.scales
        return (gradient + hessian @ self.to_local(point)) @ inverse, inverse.T @ hessian @ inverse

    @staticmethod
    def spectrum(hessian: Array) -> tuple[Array, Array | None]:
        return np.linalg.eigh(hessian)

    def stretched(self, stretches: Array, axes: Array | None) -> "FullGaussian":
        factor = (self.factor if axes is None else self.factor @ axes) * stretches
        scales = np.linalg.norm(factor, axis=1)
        vectors, lengths, _ = np.linalg.svd(factor / scales[:, None])
        lengths = np.maximum(lengths, THINNEST)
        return FullGaussian(
            self.mean, np.clip(scales, *SCALES), vectors * lengths @ vectors.T, vectors / lengths @ vectors.T
        )


@dataclass(frozen=True)
class DiagonalGaussian:
    mean: Array
    scales: Array

    @classmethod
    def standard(cls, mean: Array) -> "DiagonalGaussian":
        return cls(mean, np.ones(len(mean)))

    @staticmethod
    def statistics(local: Array) -> Array:
        return np.hstack([local, (local**2 - 1) / np.sqrt(2)])

    def quadratic(self, coefficients: Array) -> tuple[Array, Array]:
        size = len(self.mean)
        return coefficients[:size], np.sqrt(2) * coefficients[size:]

    @property
    def covariance(self) -> Array | None:
        return None

    def from_local(self, local: Array) -> Array:
        return self.mean + self.scales * local

    def to_local(self, points: Array) -> Array:
        return (points - self.mean) / self.scales

    def model_to_local(self, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        return gradient * self.scales, hessian * self.scales**2

    def model_at(self, gradient: Array, hessian: Array, point: Array) -> tuple[Array, Array]:
        return (gradient + hessian * self.to_local(point)) / self.scales, hessian / self.scales**2

    @staticmethod
    def spectrum(hessian: Array) -> tuple[Array, Array | None]:
        return hessian, None

    def stretched(self, stretches: Array, axes: Array | None) -> "DiagonalGaussian":
        return replace(self, scales=np.clip(self.scales * stretches, *SCALES))


Gaussian = FullGaussian | DiagonalGaussian
