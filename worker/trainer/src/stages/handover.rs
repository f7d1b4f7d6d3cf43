//! Rank 0's state, copied to the members that lack it.
//!
//! It travels as sums of integers to which only rank 0 adds anything, which moves bits exactly on every backend. The
//! sums work on copies, so a group that breaks midway harms no member that had the state.

use anyhow::{Context as _, Result};
use patois_job::Training;
use patois_kernels::collective::Group;
use patois_model::Learner;
use patois_proto::trainer::Member;
use tch::{Kind, Tensor};

use super::Context;
use super::state::{Position, State};
use crate::training::{blank_learner, sum_over};

/// In numbers of four bytes.
const CHUNK: i64 = 1 << 23;

/// Leaves every member with the same state, under the member's generation.
pub fn hand_over(
    context: &Context,
    (member, group): (&Member, &Group),
    (training, steps): (&Training, u64),
    state: &mut Option<State>,
) -> Result<()> {
    let gives = member.rank == 0;
    let sum =
        |own: i64| sum_over(group, &Tensor::from_slice(&[own]), context.device.device).map(|it| it.int64_value(&[0]));
    // Members at one step may differ in whether they saw its validation through.
    let judged = state.as_ref().map_or(0, |state| state.position.selection.progress());
    let judged_alike = sum(if gives { judged } else { 0 })? == judged;
    let holds = member.donated.is_some() && state.as_ref().map(State::held) == member.donated;
    let lacks = !(gives || (holds && judged_alike));
    if sum(lacks.into())? > 0 {
        let own = state.as_ref().filter(|_| gives).map(|state| &state.position);
        let position = bytes(context, group, own.map(serde_json::to_vec).transpose()?)?;
        let rows = vec![bytes(context, group, own.map(|own| own.rows.concat()))?.into()];
        if lacks {
            // From the first byte on, it holds nothing.
            let learner = state.take().map(|state| state.learner);
            let mut learner = learner.unwrap_or_else(|| blank_learner(training, context.hardware(training.precision)));
            let mut position = Position { rows, ..serde_json::from_slice(&position)? };
            position.selection.fill(|_| Ok(Tensor::zeros(learner.network.weights().size(), tch::kind::FLOAT_CPU)))?;
            tensors(group, (&learner, &position), false, true)?;
            learner.network.master_written();
            *state = Some(State::new(context, steps, member.generation, (learner, position)));
        } else {
            let State { learner, position, .. } = state.as_ref().context("the state is gone")?;
            tensors(group, (learner, position), gives, false)?;
        }
    }
    state.as_mut().context("the state is gone")?.generation = member.generation;
    Ok(())
}

fn tensors(group: &Group, (learner, position): (&Learner, &Position), gives: bool, takes: bool) -> Result<()> {
    let moments = learner.moments.named().into_iter().map(|(_, moment)| moment);
    let kept = position.selection.named_weights().into_iter().map(|(_, weights)| weights);
    let all = moments.chain([learner.network.weights().shallow_clone()]).chain(kept);
    for mut part in all.flat_map(|flat| flat.split(CHUNK, 0)) {
        // The kept weights lie on the host, and a group sums on its device.
        let mut copy = Tensor::zeros(part.size(), (Kind::Float, learner.network.device()));
        if gives {
            copy.copy_(&part);
        }
        group.all_reduce(&copy.view_dtype(Kind::Int))?;
        if takes {
            part.copy_(&copy);
        }
    }
    Ok(())
}

fn bytes(context: &Context, group: &Group, own: Option<Vec<u8>>) -> Result<Vec<u8>> {
    let (mut bytes, device) = (own.unwrap_or_default(), context.device.device);
    let length = sum_over(group, &Tensor::from_slice(&[bytes.len() as i64]), device)?.int64_value(&[0]) as usize;
    bytes.resize((length + 1).next_multiple_of(size_of::<i32>()), 0);
    let sum = sum_over(group, &Tensor::from_slice(&bytes).view_dtype(Kind::Int), device)?;
    let mut bytes = Vec::<u8>::try_from(sum.view_dtype(Kind::Uint8))?;
    bytes.truncate(length);
    Ok(bytes)
}
