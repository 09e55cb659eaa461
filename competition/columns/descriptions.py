"""A plain sentence for each model and each family of features, for people to read."""

from competition.features.arrays import Feature

MODELS = {
    "gru": "A Siamese GRU, which reads each question word by word and compares the two summaries",
    "attention": "A decomposable attention network, which aligns the two questions' words",
    "ngram": "A logistic regression on the words and word pairs that the questions share or lack",
    "esim": "A recurrent network that reads both questions, aligns them and reads them again",
    "transformer": "A pretrained network, fine-tuned to read both questions together",
    "text_stack": "Boosted trees on the text features and the base models, which score new pairs",
    "final_stack": "Boosted trees that add the question graph, and write the submission",
    "constant": "A baseline that always guesses the rate of duplicates",
    "starter": "The model that needs no training, from two pretrained networks",
}
FAMILIES = {
    "form": "The questions' lengths, punctuation, negations and question words",
    "overlap": "How many words, stems and phrases the two questions share",
    "tfidf": "How alike the questions are when rare words count for more",
    "fuzzy": "How few edits of characters turn one question into the other",
    "vectors": "How close the questions' words are in meaning, by their word vectors",
    "encoder": "How alike a pretrained sentence encoder finds the questions",
    "structure": "The shape of the question graph around the pair, such as shared partners",
    "predicted": "The text stack's probabilities for the questions' other pairs",
    "wording": "How alike the questions' other partners read",
    "known": "The labels of the questions' other pairs, from other folds",
    "direction": "Whether each question stands first or second in its other pairs",
    "extra": "Your own columns, from --extra",
}


def describe(name: str) -> str:
    """Describe a model or a family. Any other name is a base model that the user has added."""
    return (MODELS | FAMILIES).get(name, "A base model that you have added")


def logit_feature(model: str) -> Feature:
    """Each model's prediction is a family of its own."""
    return Feature(model, model, describe(model))
