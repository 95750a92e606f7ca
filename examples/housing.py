"""Which facts about a district go with its house prices: a lasso path, then robust errors.

Needs pandas, matplotlib, and california-housing/housing.csv in the folder that FASTML_DATA names.
Writes lasso_path.png to the working directory.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, train_test_split

import fastml
from fastml.linear import lasso_path

districts = pd.read_csv(Path(os.environ["FASTML_DATA"], "california-housing", "housing.csv"))
districts = districts.dropna()
totals = districts[["total_rooms", "total_bedrooms", "population"]]
X = districts[["longitude", "latitude", "housing_median_age"]].assign(
    log_income=np.log(districts.median_income),
    inland=districts.ocean_proximity == "INLAND",
    near_bay=districts.ocean_proximity == "NEAR BAY",
)
X[["log_rooms", "log_bedrooms", "log_people"]] = np.log(totals.div(districts.households, axis=0))
y = np.log(districts.median_house_value)

# P-values hold only on rows that had no say in choosing the columns.
X_choose, X_judge, y_choose, y_judge = train_test_split(X, y, test_size=0.5, random_state=0)

scaled = fastml.StandardScaler().fit_transform(X_choose)
alphas, path, _ = lasso_path(scaled, y_choose, fit_intercept=True)
lasso = fastml.LassoCV(cv=KFold(5, shuffle=True, random_state=0)).fit(scaled, y_choose)

figure, axes = plt.subplots(layout="constrained")
axes.semilogx(alphas, path.T, label=X.columns)
axes.axvline(lasso.alpha_, color="grey", linestyle=":", label="chosen")
axes.set(xlabel="alpha", ylabel="weight of the standardised column")
axes.legend(fontsize="small")
figure.savefig("lasso_path.png")

kept = X_judge.loc[:, lasso.coef_ != 0]
model = fastml.LinearRegression().fit(kept, y_judge)
print(fastml.inference(model, kept, y_judge, covariance="HC3"))
