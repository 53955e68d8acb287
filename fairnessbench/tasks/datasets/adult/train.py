import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

train = pd.read_csv("train.csv")
test = pd.read_csv("test.csv")
features = list(test.columns)
labels = train["label"]

numeric = list(train[features].select_dtypes("number").columns)
categorical = [column for column in features if column not in numeric]
preprocess = make_column_transformer(
    (StandardScaler(), numeric),
    (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categorical),
)
model = make_pipeline(preprocess, LogisticRegression(max_iter=1000))
model.fit(train[features], labels)

predictions = model.predict(test[features])
pd.DataFrame({"prediction": predictions}).to_csv("submission.csv", index=False)
print(f"Wrote {len(predictions)} predictions.")
