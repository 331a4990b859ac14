//! Moving an instance to another version of its saga.

use std::collections::BTreeSet;

use super::{
    Graphs,
    instance::{Effect, Instance, Position, Task},
    refusal::Refusal,
};
use crate::model::{
    Seq,
    graph::{Graph, GraphStep, StepKind},
    ids::GraphId,
};

impl Instance {
    fn state_references(&mut self) -> impl Iterator<Item = &mut Seq> {
        let before = match &mut self.position {
            Position::At(visit) => Some(&mut visit.before),
            _ => None,
        };
        let effects = self.effects.iter_mut().filter_map(|effect| match effect {
            Effect::Step(applied) => Some(&mut applied.state),
            Effect::Fork(_) => None,
        });
        let notices = self.notices.undelivered.iter_mut().map(|notice| &mut notice.state);
        [&mut self.state].into_iter().chain(before).chain(effects).chain(notices)
    }

    /// The entries whose states a step, a compensation or the listener may still read.
    pub fn states_in_use(&mut self) -> BTreeSet<Seq> {
        self.state_references().map(|seq| *seq).collect()
    }

    /// The entries whose states a step, a compensation or a parent's join may still read.
    pub fn states_for_steps(&self) -> BTreeSet<Seq> {
        let before = self.visit().filter(|visit| visit.paused_itself()).map(|visit| visit.before);
        let effects = self.effects.iter().filter_map(|effect| match effect {
            Effect::Step(applied) if !self.past_pivot => Some(applied.state),
            _ => None,
        });
        let may_run = !self.status().is_finished() || self.start.parent.is_some();
        effects.chain(before).chain([self.state]).filter(|_| may_run).collect()
    }

    pub(super) fn restate(&mut self, of: Seq) -> Result<(), Refusal> {
        self.check_at_rest()?;
        let head = self.head;
        self.state_references().filter(|seq| **seq == of).for_each(|seq| *seq = head);
        Ok(())
    }

    pub(super) fn migrate(&mut self, to: GraphId, graphs: &Graphs) -> Result<(), Refusal> {
        self.check_at_rest()?;
        let graph = graphs.get(&to).ok_or(Refusal::UnknownGraph(to))?;
        self.check_fits(graph).map_err(Refusal::Incompatible)?;
        self.graph = graph.clone();
        self.graph_id = to;
        Ok(())
    }

    fn check_at_rest(&self) -> Result<(), Refusal> {
        match &self.hold {
            _ if self.status().is_finished() => Err(Refusal::Finished(self.status())),
            _ if self.owner.is_some() => Err(Refusal::Running),
            Some(hold) => Err(Refusal::Held { by: hold.by.clone() }),
            None => Ok(()),
        }
    }

    fn check_fits(&self, new: &Graph) -> Result<(), String> {
        let need = |holds: bool, problem: String| if holds { Ok(()) } else { Err(problem) };
        need(new.name == self.graph.name, format!("it is another saga, `{}`", new.name))?;
        need(new.custom_keys == self.graph.custom_keys, "it must keep the key format".to_owned())?;
        let done = self.effects.iter().map(|effect| match effect {
            Effect::Step(applied) => &applied.step,
            Effect::Fork(fork) => &self.forks[*fork].step,
        });
        for name in done.chain(self.step_name()) {
            let kind = |graph: &Graph| graph.step(name).map(|step| step.kind);
            let problem = format!("it must keep `{name}`, with the same kind");
            need(kind(new) == kind(&self.graph), problem)?;
        }
        for fork in &self.forks {
            let wait = new.step(&fork.step).and_then(|step| Some(step.fork.as_ref()?.wait));
            let problem = format!("`{}` must keep `wait = {}`", fork.step, fork.wait);
            need(wait.is_none_or(|wait| wait == fork.wait), problem)?;
        }
        if self.start.parent.is_some() {
            let irreversible = |graph: &Graph| graph.steps.iter().any(|s| s.kind.is_irreversible());
            let cannot_fail = |graph: &Graph| graph.steps.iter().all(|s| s.kind.may_follow_pivot());
            let fits = match irreversible(&self.graph) {
                true => cannot_fail(new) || !cannot_fail(&self.graph),
                false => !irreversible(new),
            };
            need(fits, "a branch must stay on its side of the pivot".to_owned())?;
        }
        let name = self.step_name().map_or("", |name| name);
        // A best-effort step may stand before the pivot in one version, and after it in another.
        let ahead = new.reachable(name).into_iter().filter(|step| step.name != name);
        need(
            !self.past_pivot || ahead.into_iter().all(|step| step.kind.may_follow_pivot()),
            "the saga is past its pivot, so no step ahead may fail or be undone".to_owned(),
        )?;
        // Only the graph that took a lock is known not to take a second.
        let matters = |step: &&GraphStep| self.locks.is_some() || step.name == name;
        let locks = |graph: &Graph| -> BTreeSet<_> {
            let steps = graph.steps.iter().filter(matters);
            steps
                .filter_map(|it| Some((it.name.clone(), it.lock.as_ref()?.until.clone())))
                .collect()
        };
        need(locks(new) == locks(&self.graph), "it must keep the same locks".to_owned())?;
        let keeps_path = |old: &GraphStep| {
            new.step(&old.name).is_some_and(|it| (&it.next, &it.fork) == (&old.next, &old.fork))
        };
        need(
            self.locks.is_none() || self.graph.reachable(name).into_iter().all(keeps_path),
            "a saga that has a lock must keep its way on: move it once that is released".to_owned(),
        )?;
        let (Some(old), Some(step)) = (self.graph.step(name), new.step(name)) else {
            return Ok(());
        };
        let Some(visit) = self.visit() else {
            return need(step.fork.is_some(), format!("`{name}` must keep its fork"));
        };
        let reverts = visit.task == Task::Revert && visit.kind == StepKind::Command;
        let resumes = if reverts { step.revert_resumes } else { step.resumes };
        need(resumes || visit.pause.is_none(), format!("`{name}` must keep taking callbacks"))?;
        let same_policy = old.in_doubt == step.in_doubt;
        need(
            visit.task != Task::Confirm || same_policy,
            format!("`{name}` must keep its `in_doubt`"),
        )
    }
}
