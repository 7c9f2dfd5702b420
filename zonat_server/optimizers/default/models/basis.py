"""What the values are regressed on: the Gaussian's sufficient statistics, and a kernel for the rest.

Each kernel has its own smoothed quadratic taken out. So the statistics' coefficients stay the natural gradient, and
the kernel's variance measures only how far the objective is from a quadratic. All points are whitened.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.estimators.variance_components import inverse_root

LENGTH = 3.0  # the kernel's, in typical radii
AMPLITUDE = 10.0  # gives what is left of the kernel a variance near 1


class Group(IntEnum):
    """Coefficients that share a prior variance."""

    LINEAR = 0
    ISOTROPIC = 1  # all that is left of the Hessian once the distribution has its shape
    SEPARABLE = 2  # squares of the user's own coordinates
    PRODUCTS = 3
    SKEW = 4  # cubes of the user's own coordinates: many a cost is steep on one side of a parameter only
    KERNEL = 5


def squared_radii(points: Array) -> Array:
    """1 for a typical draw."""
    return np.einsum("ij,ij->i", points, points) / points.shape[1]


def _kernel(left: Array, right: Array) -> Array:
    """The Cauchy kernel, 1 / (1 + squared distance in lengths)."""
    size = left.shape[1]
    result = left @ (right.T * (-2 / (size * LENGTH**2)))
    result += squared_radii(left)[:, None] / LENGTH**2
    result += squared_radii(right) / LENGTH**2 + 1
    return np.reciprocal(result, out=result)


@dataclass(frozen=True)
class Basis:
    """Columns: 1, then the groups in their order.

    `normals` are the user's axes, `span` has orthonormal rows whose products are terms, and the kernel is centred on
    `anchors`. With anchors, `span` is the identity; without, there are no cubes either.
    """

    normals: Array
    span: Array
    anchors: Array

    @property
    def size(self) -> int:
        return len(self.normals)

    @property
    def skewed(self) -> Array:
        return self.normals if len(self.anchors) else self.normals[:0]

    @cached_property
    def _products(self) -> tuple[Integers, Integers, Mask]:
        """The two factors of each, and where they are one."""
        left, right = np.triu_indices(len(self.span))
        return left, right, left == right

    @cached_property
    def groups(self) -> Integers:
        counts = self.size, 1, self.size, len(self._products[0]), len(self.skewed), len(self.anchors)
        return np.repeat(np.arange(len(Group)), counts)

    @cached_property
    def columns(self) -> list[slice]:
        edges = 1 + np.searchsorted(self.groups, np.arange(len(Group) + 1))
        return list(map(slice, edges, edges[1:]))

    @property
    def width(self) -> int:
        """Of the statistics."""
        return self.columns[Group.KERNEL].start

    @cached_property
    def root(self) -> Array:
        return AMPLITUDE * inverse_root(_kernel(self.anchors, self.anchors), 1e-10)

    @cached_property
    def overlap(self) -> Array:
        return self.root @ self._smoothed_quadratics()

    def _smoothed_quadratics(self) -> Array:
        """Each kernel's regression on the statistics, taking squared distances under N(0, I) at their means."""
        left, right, alike = self._products
        size, anchors, scale = self.size, self.anchors, 1 / (self.size * LENGTH**2)
        squares = size * squared_radii(anchors)
        level, slope, bend = (1 / (1 + scale * (squares + size + extra)) for extra in (0, 2, 4))
        half_trace = 4 * scale**2 * bend**3 * squares - size * scale * level**2
        products = 8 * scale**2 * bend[:, None] ** 3 * anchors[:, left] * anchors[:, right]
        result = np.zeros((len(anchors), self.width))
        result[:, 0] = level - half_trace
        result[:, 1 : size + 1] = 2 * scale * slope[:, None] ** 2 * anchors
        result[:, size + 1] = half_trace / np.sqrt(size / 2)
        result[:, self.columns[Group.PRODUCTS]] = products * np.where(alike, np.sqrt(0.5), 1)
        return result

    def statistics(self, points: Array) -> Array:
        left, right, alike = self._products
        radii, spanned = squared_radii(points), self.span @ points.T
        products = spanned[left] * spanned[right]
        products[alike] = (products[alike] - radii) * np.sqrt(0.5)
        along = self.normals @ points.T
        separable, skewed = (along**2 - radii) * np.sqrt(0.5), along[: len(self.skewed)]
        skew = skewed * (skewed**2 - 3) / np.sqrt(6)
        columns = np.ones_like(radii), points.T, radii * np.sqrt(self.size / 2), separable, products, skew
        return np.vstack(columns).T

    def features(self, points: Array, first: Integers, second: Integers) -> tuple[Array, Array, Array]:
        """The columns; the kernel's variance that the anchors miss; and its covariance within the given pairs."""
        statistics = self.statistics(points)
        if not len(self.anchors):
            return np.ascontiguousarray(statistics), np.zeros(len(points)), np.zeros(len(first))
        kernels = blas.dtrmm(1.0, self.root, _kernel(points, self.anchors).T, lower=1, overwrite_b=1).T
        missed = np.maximum(AMPLITUDE**2 - np.einsum("ij,ij->i", kernels, kernels), 1e-8)
        shared = AMPLITUDE**2 / (1 + squared_radii(points[first] - points[second]) / LENGTH**2)
        shared -= np.einsum("ij,ij->i", kernels[first], kernels[second])
        limit = np.sqrt(missed[first] * missed[second])
        features = np.empty((len(points), 1 + len(self.groups)))
        features[:, : self.width] = statistics
        np.subtract(kernels, statistics @ self.overlap.T, out=features[:, self.width :])
        return features, missed, np.clip(shared, -limit, limit)

    def surface(self, coefficients: Array) -> "Surface":
        left, right, alike = self._products
        size, plain, weights = self.size, coefficients[: self.width], coefficients[self.width :]
        if len(weights):
            plain, weights = plain - weights @ self.overlap, weights @ self.root
        separable = plain[self.columns[Group.SEPARABLE]] * np.sqrt(0.5)
        products = np.zeros((len(self.span),) * 2)
        products[left, right] = plain[self.columns[Group.PRODUCTS]] * np.where(alike, np.sqrt(0.5), 1)
        isotropic = plain[size + 1] * np.sqrt(size / 2) - separable.sum() - products.trace()
        hessian = self.span.T @ (products + products.T) @ self.span + 2 * (self.normals.T * separable) @ self.normals
        hessian += 2 * isotropic / size * np.eye(size)
        cubes = plain[self.columns[Group.SKEW]] / np.sqrt(6)
        gradient = plain[1 : size + 1] - 3 * cubes @ self.skewed
        return Surface(plain[0], gradient, hessian, self.skewed, cubes, self.anchors, weights)


@dataclass(frozen=True)
class Surface:
    """A fitted function: a quadratic, cubes along `normals`, and weighted kernels."""

    level: float
    gradient: Array
    hessian: Array
    normals: Array
    cubes: Array
    anchors: Array
    weights: Array

    def at(self, point: Array) -> tuple[float, Array, Array]:
        """The value and the gradient at `point`, and the Hessian averaged over N(point, I)."""
        size, scale, offsets = len(point), 1 / (len(point) * LENGTH**2), point - self.anchors
        squares, along = size * squared_radii(offsets), self.normals @ point
        kernels, level, bend = (1 / (1 + scale * (squares + extra)) for extra in (0, size, size + 4))
        value = self.level + (self.gradient + self.hessian @ point / 2) @ point
        value += self.cubes @ along**3 + self.weights @ kernels
        gradient = self.gradient + self.hessian @ point + 3 * (self.cubes * along**2) @ self.normals
        gradient -= 2 * scale * (self.weights * kernels**2) @ offsets
        hessian = self.hessian + (self.normals.T * (6 * self.cubes * along)) @ self.normals
        hessian += (offsets.T * (8 * scale**2 * self.weights * bend**3)) @ offsets
        return float(value), gradient, hessian - 2 * scale * (self.weights @ level**2) * np.eye(size)
