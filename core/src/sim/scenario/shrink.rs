use super::{ActorSpec, Scenario};
use crate::sim::actors::Role;

impl Scenario {
    /// The scenario with as many peers and steps removed as can be, while it breaks the same rule.
    /// One that breaks none is returned as it is.
    pub fn shrink(&self) -> Self {
        let rule = |scenario: &Self| scenario.run().violation.map(|violation| violation.rule);
        let mut smallest = self.clone();
        let Some(broken) = rule(self) else {
            return smallest;
        };
        while let Some(smaller) = smallest
            .reductions()
            .into_iter()
            .find(|it| rule(it) == Some(broken))
        {
            smallest = smaller;
        }
        smallest
    }

    /// Each way to remove one peer or one stretch of the script, the largest first.
    fn reductions(&self) -> Vec<Self> {
        let needless = self.actors.iter().filter(|spec| !self.is_needed(spec));
        let mut reductions: Vec<Self> = needless.map(|spec| self.without(spec.actor)).collect();
        let steps = self.script.len();
        for len in (0..usize::BITS)
            .map(|halvings| steps >> halvings)
            .take_while(|&len| len > 0)
        {
            for start in (0..steps).step_by(len) {
                let mut shorter = self.clone();
                shorter.script.drain(start..steps.min(start + len));
                reductions.push(shorter);
            }
        }
        reductions
    }

    /// Clients with no host would fail for that reason alone.
    fn is_needed(&self, spec: &ActorSpec) -> bool {
        let is_client = |it: &ActorSpec| matches!(it.role, Role::Client(_) | Role::StockClient);
        spec.hosts()
            && self
                .actors
                .iter()
                .any(|it| it.group == spec.group && is_client(it))
    }

    fn without(&self, actor: usize) -> Self {
        let mut smaller = self.clone();
        smaller.actors.retain(|spec| spec.actor != actor);
        smaller
            .script
            .retain(|step| step.kind.actor() != Some(actor));
        smaller
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Rule;

    #[test]
    fn a_client_with_no_host_is_all_that_is_left_of_its_scenario() {
        let mut scenario = Scenario::with_room_of(1, 2);
        let stray = ActorSpec {
            actor: 9,
            group: 1,
            role: Role::StockClient,
            ..scenario.actors[0]
        };
        scenario.actors.push(stray);
        let smallest = scenario.shrink();
        assert_eq!(smallest.run().violation.unwrap().rule, Rule::Progress);
        assert_eq!((smallest.actors, smallest.script), (vec![stray], vec![]));
    }
}
