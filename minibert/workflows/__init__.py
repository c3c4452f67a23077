"""What the commands call: pretrain, finetune, distill, embed, predict and the rest."""
