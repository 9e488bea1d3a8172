//! Sentence embeddings from candle's BERT. Nothing here knows of kernscope.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result};
use candle_core::{Device, Tensor, safetensors};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

pub struct Embedder {
    model: BertModel,
    tokenizer: Tokenizer,
    weights: VarBuilder<'static>,
    config: Config,
}

/// Sentences as token IDs, padded to one length.
pub struct Batch {
    ids: Tensor,
    mask: Tensor,
}

impl Embedder {
    pub fn load(folder: &Path) -> Result<Self> {
        let device = if cfg!(feature = "cuda") { Device::new_cuda(0)? } else { Device::Cpu };
        let read = |file: &str| fs::read(folder.join(file)).context(format!("can't read {file}"));
        let config: Config =
            serde_json::from_slice(&read("config.json")?).context("config.json is no BERT's")?;
        let mut tokenizer = Tokenizer::from_bytes(read("tokenizer.json")?)
            .map_err(Error::msg)
            .context("tokenizer.json is no tokenizer")?;
        let max_length = config.max_position_embeddings;
        tokenizer
            .with_padding(Some(PaddingParams::default()))
            .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))
            .map_err(Error::msg)?;
        let tensors = safetensors::load_buffer(&read("model.safetensors")?, &device)
            .context("model.safetensors is damaged")?;
        let weights = VarBuilder::from_tensors(tensors, DTYPE, &device);
        Ok(Self { model: BertModel::load(weights.clone(), &config)?, tokenizer, weights, config })
    }

    /// Another model on the same weights in memory, with new spans.
    pub fn twin(&self) -> Result<Self> {
        let (weights, config) = (self.weights.clone(), self.config.clone());
        let model = BertModel::load(weights.clone(), &config)?;
        Ok(Self { model, tokenizer: self.tokenizer.clone(), weights, config })
    }

    pub fn tokenize(&self, sentences: &[String]) -> Result<Batch> {
        let encoded = self.tokenizer.encode_batch(sentences.to_vec(), true).map_err(Error::msg)?;
        let tensor = |row: fn(&Encoding) -> &[u32]| {
            Tensor::new(encoded.iter().map(row).collect::<Vec<_>>(), &self.model.device)
        };
        Ok(Batch { ids: tensor(Encoding::get_ids)?, mask: tensor(Encoding::get_attention_mask)? })
    }

    /// The cosine similarity of each sentence to each other one.
    pub fn similarities(&self, Batch { ids, mask }: &Batch) -> Result<Vec<Vec<f32>>> {
        let tokens = self.model.forward(ids, &ids.zeros_like()?, Some(mask))?;
        // The sum over real tokens points the same way as their mean.
        let sums = tokens.broadcast_mul(&mask.to_dtype(DTYPE)?.unsqueeze(2)?)?.sum(1)?;
        let units = sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?;
        Ok(units.matmul(&units.t()?)?.to_vec2()?)
    }
}
