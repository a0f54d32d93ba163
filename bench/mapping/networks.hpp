// Whole networks in f16, with variables for weights, as their papers describe them.
#pragma once

#include <tilewright/tilewright.hpp>

namespace bench {

// How the program is written. Neither changes its values.
enum class Form {
  formula,  // one assignment
  layers,   // the result of each layer is assigned to a variable
  ops,      // and so is that of each product, convolution, softmax and normalisation
};

struct Transformer {
  tilewright::Index layers = 12, width = 768, heads = 12, hidden = 3072, words = 30522;
};

struct Network {
  tilewright::Index batch = 1;
  tilewright::Index length = 128;  // tokens, a decoder's context, or an image's side
  Form form = Form::formula;
  tilewright::Index stages = 1;  // above 1, `on_tiles` deals the layers to so many chips
  Transformer transformer = {};
};

// Each adds the program "main", which fills the variable "out".
void add_bert(tilewright::Graph&, const Network&);
void add_encoder(tilewright::Graph&, const Network&);   // BERT without its embeddings
void add_resnet50(tilewright::Graph&, const Network&);  // with batch norms folded into the weights
void add_vit(tilewright::Graph&, const Network&);       // of images, in patches of 16 x 16
void add_decoder_step(tilewright::Graph&, const Network&);  // GPT-2's next token, with a KV cache

}  // namespace bench
