//! What the variables of a template stand for in one login or question. A value never changes the structure of the
//! name or the regular expression that it goes into.

use leveret_config::ldap::{Part, Template, Variable};
use leveret_model::{Error, Name, Pattern, Question, Subject};

use super::names;

#[derive(Debug, Default)]
pub struct Variables(Vec<(Variable, Name)>);

impl Variables {
    pub fn of_user(name: &str) -> Self {
        let mut variables = Self::default();
        variables.set(Variable::Username, name.into());
        if let Some((domain, user)) =
            name.split_once('\\').filter(|(domain, user)| ![*domain, *user].contains(&""))
        {
            variables.set(Variable::AdDomain, domain.into());
            variables.set(Variable::AdUser, user.into());
        }
        variables
    }

    pub fn set(&mut self, variable: Variable, value: Name) {
        self.0.push((variable, value));
    }

    pub fn set_client(&mut self, vhost: Option<&Name>, client_id: Option<&Name>) {
        for (variable, value) in [(Variable::Vhost, vhost), (Variable::ClientId, client_id)] {
            self.0.extend(value.map(|value| (variable, value.clone())));
        }
    }

    pub fn set_question(&mut self, question: &Question) {
        self.set_client(Some(&question.vhost), question.client_id.as_ref());
        let (access, resource, name) = match &question.subject {
            Subject::Vhost { .. } => return,
            Subject::Resource { access, kind, name } => (access, kind.name(), name),
            Subject::Topic { access, exchange, routing_key } => {
                self.set(Variable::RoutingKey, routing_key.clone());
                (access, "topic", exchange)
            }
        };
        self.set(Variable::Permission, access.name().into());
        self.set(Variable::Resource, resource.into());
        self.set(Variable::Name, name.clone());
    }

    pub fn get(&self, variable: Variable) -> Option<&[u8]> {
        self.0.iter().find(|(each, _)| *each == variable).map(|(_, value)| &**value)
    }

    pub fn has_all_of(&self, template: &Template) -> bool {
        template.variables().all(|variable| self.get(variable).is_some())
    }

    pub fn fill(&self, template: &Template) -> Option<Vec<u8>> {
        let parts = template.0.iter().map(|part| match part {
            Part::Text(text) => Some(text.as_bytes()),
            Part::Variable(variable) => self.get(*variable),
        });
        Some(parts.collect::<Option<Vec<_>>>()?.concat())
    }

    /// A variable is escaped once an `=` has begun a value. Before that it is a whole name, as in `${username}@corp`.
    /// `None` if a value is missing, or is not text.
    pub fn fill_name(&self, template: &Template) -> Option<String> {
        let (mut name, mut is_in_value) = (String::new(), false);
        for part in &template.0 {
            match part {
                Part::Text(text) => {
                    is_in_value |= text.contains('=');
                    name += text;
                }
                Part::Variable(variable) => {
                    let value = str::from_utf8(self.get(*variable)?).ok()?;
                    // `cn=settings,${user_dn}` is an entry below the user's.
                    let is_name = *variable == Variable::UserDn && name.trim_end().ends_with(',');
                    name += &if is_in_value && !is_name { names::escape(value) } else { value.into() };
                }
            }
        }
        Some(name)
    }

    /// `None` if a value is missing or is not text, or if the expression does not compile with it.
    pub fn fill_pattern(&self, template: &Template) -> Option<Pattern> {
        let values = template.variables().map(|variable| str::from_utf8(self.get(variable)?).ok());
        compile(template, &values.collect::<Option<Vec<_>>>()?).ok()
    }
}

/// `values` has one for each use of a variable.
pub fn compile(template: &Template, values: &[&str]) -> Result<Pattern, Error> {
    let mark = |variable: Variable| format!("${{{}}}", variable.name());
    let source = template.0.iter().map(|part| match part {
        Part::Text(text) => text.clone(),
        Part::Variable(variable) => mark(*variable),
    });
    let marks: Vec<_> = template.variables().map(mark).collect();
    let variables: Vec<_> = marks.iter().map(String::as_str).zip(values.iter().copied()).collect();
    Pattern::with_variables(&source.collect::<String>(), &variables)
}
