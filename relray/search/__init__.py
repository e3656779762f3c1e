"""Finding images in an output by text, by triplet and by likeness."""

# `joint` compares a text with the image's embedding. The last three, with its caption.
METHODS = ("auto", "joint", "caption", "glove", "rnn")
