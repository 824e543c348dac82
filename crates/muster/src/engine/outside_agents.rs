//! Whether a team's outside agents can be started here.

use std::path::Path;

use muster_model::Endpoint;

use super::EngineCore;
use super::core::open_workdirs;
use crate::agent::outside;
use crate::store::records::Definition;
use crate::team::{Acp, Agent, Team, agents_in_use};
use crate::types::text::quoted;
use crate::types::{Budget, Error};
use crate::workspace::{agent_homes, remove_temporary_files};

impl EngineCore {
    /// `endpoints` are the agent's own.
    pub(super) fn check_outside_agent(
        &self,
        agent: &Agent,
        team: &Team,
        endpoints: &[&Endpoint],
        workspace: &Path,
        budget: Budget,
    ) -> Result<(), Error> {
        let Some(acp) = &agent.acp else {
            return Ok(());
        };
        let unmetered = (acp.own_login && budget.is_limited()).then(|| {
            "has its own login, so muster cannot hold it to a budget; drop `own_login`, or the token and cost limits".to_owned()
        });
        let unserved = endpoints.iter().find_map(|own| lack_of_a_wire(acp, own));
        let missing = || self.lack_of_the_means(acp, team, workspace);
        let name = quoted(&agent.name);
        match unmetered.or(unserved).or_else(missing) {
            Some(what) => Err(Error::Usage(format!("the agent {name} {what}"))),
            None => Ok(()),
        }
    }

    fn lack_of_the_means(&self, acp: &Acp, team: &Team, workspace: &Path) -> Option<String> {
        self.lack_of_its_program(acp, workspace)
            .or_else(|| self.lack_of_a_login(acp, &team.sandbox.env))
    }

    /// Only for a preset that takes a key. With neither that nor a login, it would wait for a browser.
    fn lack_of_a_login(&self, acp: &Acp, passed: &[String]) -> Option<String> {
        let variable = acp.preset()?.key_variable.as_deref()?;
        if acp.key_variable(passed).is_some() {
            let lack = format!("needs the variable {variable}, which is not set");
            return self.environment.get(variable).is_none().then_some(lack);
        }
        let exists = |file: &String| self.environment.expand_home(&format!("~/{file}")).is_file();
        let lack = format!(
            "has no saved login; to give it an API key, set {variable} and add `sandbox: {{env: {variable}}}`"
        );
        let files = acp.login_files(passed);
        (!files.is_empty() && !files.iter().any(exists)).then_some(lack)
    }

    fn lack_of_its_program(&self, acp: &Acp, workspace: &Path) -> Option<String> {
        let (program, environment) = (acp.program(), &self.environment);
        let is_there = match program.contains('/') {
            true => workspace.join(environment.expand_home(program)).is_file(),
            false => environment.find_program(program).is_some(),
        };
        let mut lack = format!("needs the program {}, which is not there", quoted(program));
        if let Some(preset) = acp.preset() {
            lack.push_str(&format!("; install it with `{}`", preset.install));
        }
        (!is_there).then_some(lack)
    }

    /// Starts each in its sandbox, with no proxy, and says what it calls itself or why it did not start.
    pub(super) async fn greet_outside_agents(
        &self,
        definition: &Definition,
    ) -> Vec<Result<String, String>> {
        let team = &definition.team;
        let run = format!("doctor-{}", std::process::id());
        let secrets = self.secrets(&self.catalog(team, &self.workspace), team);
        let keys = &secrets.from_variables;
        let mut results = Vec::new();
        for agent in agents_in_use(&definition.flow, team) {
            let Some(acp) = &agent.acp else { continue };
            let greeting = async {
                if let Some(what) = self.lack_of_the_means(acp, team, &self.workspace) {
                    return Err(what);
                }
                let source = self.worktree_source(&definition.team, &self.workspace);
                let workdirs = open_workdirs(&run, &source, definition, keys).await;
                let workdir = workdirs.map_err(|error| error.to_string())?.main;
                let home = agent_homes(&self.home, &run).join(results.len().to_string());
                outside::greet(acp, &team.sandbox.env, &workdir, &home).await
            };
            let say = |what: String| secrets.redact(format!("{} {what}", quoted(&agent.name)));
            let result = greeting.await.map(say).map_err(say);
            results.push(result);
        }
        remove_temporary_files(&self.home, &run).await;
        results
    }
}

/// The proxy passes calls on as they are, and translates none.
fn lack_of_a_wire(acp: &Acp, endpoint: &Endpoint) -> Option<String> {
    let id = &endpoint.id;
    let Some(forwarder) = &endpoint.forwarder else {
        return Some(format!(
            "is an outside agent, which cannot call {id}, a model of this program's own"
        ));
    };
    let is_unspoken = acp.preset()?.wire_for(forwarder.protocol()).is_none();
    is_unspoken.then(|| {
        format!(
            "runs {}, which does not speak the protocol of {id}; give it another `model`",
            acp.program()
        )
    })
}
