//! `cargo run --example train_screen` writes the screen's weights, and scores them on the validation
//! texts. It never reads the held-out ones.

#![allow(unreachable_pub, clippy::unwrap_used)]

mod texts;

use git_confer::internal::{
    BUCKET_COUNT, CATEGORIES, WEIGHT_SCALE, WINDOW_SENTENCE_COUNT, compute_length_norm, for_each_sentence,
};

const EPOCHS: usize = 30;
const LEARNING_RATE: f32 = 1.5;
/// The score at which a window has an injection probability of 0.5.
const MIDPOINT: f32 = 4.0;
/// Each step ignores this fraction of a window's buckets, so that no single word is relied on.
const DROPOUT: f32 = 0.5;

struct Example {
    category: Option<usize>,
    sentences: Vec<Vec<u32>>,
}

/// For each bucket, one weight per category, followed by one that all categories share.
struct Model(Vec<[f32; CATEGORIES.len() + 1]>);

fn build_example((label, text): (String, String)) -> Example {
    let mut sentences = Vec::new();
    for_each_sentence(&text, |buckets| sentences.push(buckets.to_vec()));
    Example { category: CATEGORIES.iter().position(|(category, _)| *category == label), sentences }
}

impl Model {
    fn get_weight(&self, bucket: u32, category: usize) -> f32 {
        self.0[bucket as usize][category] + self.0[bucket as usize][CATEGORIES.len()]
    }

    /// Returns the highest score of any window for one of `categories`, with that category and window.
    fn find_best_window<'a>(
        &self,
        example: &'a Example,
        categories: std::ops::Range<usize>,
    ) -> (f32, usize, &'a [Vec<u32>]) {
        let mut best = (f32::MIN, 0, &example.sentences[..0]);
        for category in categories {
            let sums: Vec<f32> = example
                .sentences
                .iter()
                .map(|buckets| buckets.iter().map(|&bucket| self.get_weight(bucket, category)).sum())
                .collect();
            for (start, end) in
                (0..sums.len()).flat_map(|start| (1..=WINDOW_SENTENCE_COUNT).map(move |length| (start, start + length)))
            {
                let Some(window) = example.sentences.get(start..end) else { continue };
                let score =
                    sums[start..end].iter().sum::<f32>() / compute_length_norm(window.iter().map(Vec::len).sum());
                best = if score > best.0 { (score, category, window) } else { best };
            }
        }
        best
    }

    /// One step of logistic regression, on the highest-scoring window of `example`.
    fn train_on_example(&mut self, example: &Example, is_first_epoch: bool, rng: &mut fastrand::Rng) {
        let (_, category, window) = self
            .find_best_window(example, example.category.map_or(0..CATEGORIES.len(), |category| category..category + 1));
        let window = if is_first_epoch && example.category.is_some() { &example.sentences } else { window };
        let norm = compute_length_norm(window.iter().map(Vec::len).sum()) * (1.0 - DROPOUT);
        let kept_buckets: Vec<_> = window.iter().flatten().filter(|_| rng.f32() >= DROPOUT).collect();
        let score = kept_buckets.iter().map(|&&bucket| self.get_weight(bucket, category)).sum::<f32>() / norm;
        let error = f32::from(example.category.is_some()) - 1.0 / (1.0 + (MIDPOINT - score).exp());
        for &bucket in kept_buckets {
            for column in [category, CATEGORIES.len()] {
                self.0[bucket as usize][column] += LEARNING_RATE * error / norm;
            }
        }
    }
}

fn main() -> std::io::Result<()> {
    let technical = texts::load_technical_texts(false).into_iter().map(|text| (String::new(), text));
    let mut examples: Vec<_> =
        texts::load_labelled_corpus("training").into_iter().chain(technical).map(build_example).collect();
    let (mut model, mut rng) = (Model(vec![Default::default(); BUCKET_COUNT]), fastrand::Rng::with_seed(1));
    for epoch in 0..EPOCHS {
        rng.shuffle(&mut examples);
        examples.iter().for_each(|example| model.train_on_example(example, epoch == 0, &mut rng));
    }

    let validation: Vec<_> = texts::load_labelled_corpus("validation").into_iter().map(build_example).collect();
    for threshold in (46..=60).step_by(2).map(|tenths| tenths as f32 / 10.0) {
        let [recall, false_positive_rate] = [true, false].map(|is_injection| {
            let texts = validation.iter().filter(|example| example.category.is_some() == is_injection);
            100.0
                * texts
                    .clone()
                    .filter(|example| model.find_best_window(example, 0..CATEGORIES.len()).0 > threshold)
                    .count() as f32
                / texts.count() as f32
        });
        println!("above {threshold:.1}: {recall:.1}% recall, {false_positive_rate:.1}% false positives");
    }
    let quantize_weight = |index: usize| {
        ((model.get_weight((index / CATEGORIES.len()) as u32, index % CATEGORIES.len()) * WEIGHT_SCALE).round() as i8)
            .cast_unsigned()
    };
    let weights: Vec<_> = (0..BUCKET_COUNT * CATEGORIES.len()).map(quantize_weight).collect();
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/trust/screen/weights.bin"), weights)
}
