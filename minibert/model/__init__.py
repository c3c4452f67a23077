"""BERT, in the order of the paper's section 3: config, batch, embeddings, encoder, bert, heads."""
