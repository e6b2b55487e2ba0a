name: node
kind: auto                # classification, multilabel or regression; auto goes by the labels
metric: auto              # what chooses the best epoch, such as roc_auc, macro_f1 or hits@20
embedding: 64             # the width of the learnt embeddings, if the graph has no features
val: null                 # with task=link, the share of the links held out for validation,
test: null                # the share held out for the test,
negatives: null           # and the random nodes set against each training link
