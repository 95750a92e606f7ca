"""Clusters, densities and two-dimensional views of the Palmer penguins and of the digits.

Needs pandas, matplotlib, and penguins.csv in $FASTML_DATA/penguins. Writes clusters.png to the
working directory.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from fastml import (
    PCA,
    GaussianMixture,
    KernelDensity,
    KMeans,
    LinearDiscriminantAnalysis,
    StandardScaler,
)

COLUMNS = ["flipper_length_mm", "bill_length_mm", "bill_depth_mm", "body_mass_g"]
table = pd.read_csv(Path(os.environ["FASTML_DATA"], "penguins", "penguins.csv"))
table = table.dropna(subset=COLUMNS)
X, species = StandardScaler().fit_transform(table[COLUMNS]), table["species"]
plane = table[COLUMNS[:2]].to_numpy()

figure, (top, bottom) = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")

clusterers = {"k-means": KMeans(3), "Mixture": GaussianMixture(3)}
for axes, (name, model) in zip(top, clusterers.items(), strict=False):
    clusters = model.set_params(n_init=5, random_state=0).fit_predict(X)
    agreement = adjusted_rand_score(species, clusters)
    print(f"{name}: adjusted Rand index {agreement:.2f} against the species")
    axes.scatter(*plane.T, c=clusters, s=12, cmap="tab10", vmax=9)
    axes.set_title(f"{name}: agreement with the species {agreement:.2f}")

density = KernelDensity(bandwidth="scott").fit(plane)
print("Scott's bandwidths in mm:", density.bandwidth_.round(2))
grid = np.mgrid[165:240:100j, 29:62:100j]
heights = np.exp(density.score_samples(grid.reshape(2, -1).T)).reshape(100, 100)
top[2].contourf(*grid, heights, 12, cmap="Blues")
top[2].scatter(*plane.T, c="black", s=2)
top[2].set_title("Kernel density")
for axes in top:
    axes.set(xlabel="Flipper (mm)", ylabel="Bill length (mm)")

images, digits = load_digits(return_X_y=True)
views = {"PCA, without": PCA(2), "LDA, with": LinearDiscriminantAnalysis(n_components=2)}
for axes, (name, view) in zip(bottom, views.items(), strict=False):
    dots = axes.scatter(*view.fit_transform(images, digits).T, c=digits, s=5, cmap="tab10")
    axes.set(title=f"The digits by {name} their labels", xlabel="First axis", ylabel="Second axis")
bottom[1].legend(*dots.legend_elements(), loc="center left", bbox_to_anchor=(1, 0.5))

# Choose a mixture of the digits' principal components by BIC, and draw new digits from it.
pca = PCA(20).fit(images)
codes = pca.transform(images)
mixtures = [GaussianMixture(k, random_state=0).fit(codes) for k in (1, 5, 10, 15, 20, 30)]
best = min(mixtures, key=lambda mixture: mixture.bic(codes))
print(f"BIC chooses {best.n_components} components for the digits")
drawn = pca.inverse_transform(best.sample(36)[0]).reshape(6, 6, 8, 8)
sheet = np.block([[np.pad(image, 1) for image in row] for row in drawn])
bottom[2].imshow(sheet, cmap="gray_r", vmin=0, vmax=16)
bottom[2].set(title=f"Drawn from a mixture of {best.n_components}", xticks=[], yticks=[])
figure.savefig("clusters.png")
