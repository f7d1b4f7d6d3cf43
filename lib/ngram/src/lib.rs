//! N-gram language models: modified Kneser-Ney estimation in bounded memory, ARPA files, and a mapped form to query.

mod arpa_in;
mod arpa_out;
mod counts;
mod estimate;
mod layout;
mod model;
mod perplexity;
mod settings;
mod spill;
mod state;
mod table;
mod train;
mod vocabulary;

pub use estimate::{OrderSummary, Summary};
pub use model::Model;
pub use perplexity::{Perplexity, Tally};
pub use settings::{MAX_ORDER, Settings};
pub use state::State;
pub use train::{Format, train_as, train_into};
pub use vocabulary::{END, UNKNOWN};
