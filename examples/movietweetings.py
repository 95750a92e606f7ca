"""Films for somebody new, from raw ratings to titles, by both recommenders.

Needs pandas, and ratings.dat and movies.dat of MovieTweetings 100K (Dooms, De Pessemier and
Martens, 2013) in $FASTML_DATA/movietweetings-100k.
"""

import os
from pathlib import Path

import pandas as pd
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from fastml import ContentRecommender, MatrixFactorization

FOLDER = Path(os.environ["FASTML_DATA"], "movietweetings-100k")
OPINIONS = {
    "Toy Story (1995)": 10,
    "Finding Nemo (2003)": 10,
    "Up (2009)": 9,
    "Wreck-It Ralph (2012)": 9,
    "Evil Dead (2013)": 0,
    "Mama (2013)": 2,
}


def read(name, columns):
    """Ids stay text: films have IMDb's, with leading zeros."""
    text = {"user": str, "film": str}
    return pd.read_csv(FOLDER / name, sep="::", engine="python", names=columns, dtype=text)


def table(user, ids):
    return pd.DataFrame({"user": user, "film": ids})


def show(heading, ids, scores):
    print(f"\n{heading}")
    for title, score in zip(films.title[ids[0]], scores[0], strict=True):
        print(f"{score:6.2f}  {title}")


ratings = read("ratings.dat", ["user", "film", "rating", "time"])
films = read("movies.dat", ["film", "title", "genres"]).set_index("film")
genres = films.genres.str.get_dummies("|")
by_title = pd.Series(films.index, films.title)

pairs = ratings[["user", "film"]]
X, X_test, y, y_test = train_test_split(pairs, ratings.rating, test_size=0.2, random_state=0)
models = {
    "From other people's ratings": MatrixFactorization(random_state=0).fit(X, y),
    "From genres": ContentRecommender().fit(X, y, item_features=genres),
    "From both": MatrixFactorization(random_state=0).fit(X, y, item_features=genres),
}
print(f"Guessing the mean has a test RMSE of {y_test.std():.3f}")
for name, model in models.items():
    error = root_mean_squared_error(y_test, model.predict(X_test))
    model.partial_fit(table("newcomer", by_title[list(OPINIONS)]), list(OPINIONS.values()))
    show(f"{name} (test RMSE {error:.3f}):", *model.recommend(["newcomer"], k=5))

unrated = films.index.difference(X.film)
show(
    "Among films that nobody rated:",
    *models["From genres"].recommend(["newcomer"], 5, items=unrated),
)

watched = MatrixFactorization(implicit=True, random_state=0).fit(pairs)
show("Watched by those who watched Up:", *watched.similar_items([by_title["Up (2009)"]], k=5))
