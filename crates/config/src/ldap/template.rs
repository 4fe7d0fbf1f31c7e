//! Text with variables such as `${username}` in it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    Username,
    /// The two parts of a name of the form `DOMAIN\user`.
    AdDomain,
    AdUser,
    UserDn,
    Vhost,
    ClientId,
    Resource,
    Name,
    Permission,
    RoutingKey,
}

const NAMES: &[(&str, Variable)] = &[
    ("username", Variable::Username),
    ("ad_domain", Variable::AdDomain),
    ("ad_user", Variable::AdUser),
    ("user_dn", Variable::UserDn),
    ("vhost", Variable::Vhost),
    ("client_id", Variable::ClientId),
    ("resource", Variable::Resource),
    ("name", Variable::Name),
    ("permission", Variable::Permission),
    ("routing_key", Variable::RoutingKey),
    ("variable_map.username", Variable::Username),
    ("variable_map.vhost", Variable::Vhost),
    ("variable_map.client_id", Variable::ClientId),
];

/// Where a template stands. Each place has the variables of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Login,
    Vhost,
    Resource,
    Topic,
}

impl Variable {
    /// RabbitMQ leaves an unknown variable in the text, where a mistake goes unseen.
    pub(crate) fn named(name: &str, stage: Stage) -> Result<Self, String> {
        let known = NAMES.iter().filter(|(_, variable)| variable.first_stage() <= stage);
        known.clone().find(|(each, _)| *each == name).map(|(_, variable)| *variable).ok_or_else(|| {
            let names: Vec<_> = known.map(|(name, _)| *name).filter(|name| !name.contains('.')).collect();
            format!("there is no variable `{}` here, only {}", name.escape_debug(), names.join(", "))
        })
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, variable)| *variable == self).map_or("", |(name, _)| name)
    }

    fn first_stage(self) -> Stage {
        match self {
            Self::Username | Self::AdDomain | Self::AdUser => Stage::Login,
            Self::UserDn | Self::Vhost | Self::ClientId => Stage::Vhost,
            Self::Resource | Self::Name | Self::Permission => Stage::Resource,
            Self::RoutingKey => Stage::Topic,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    Variable(Variable),
}

impl Template {
    pub(crate) fn parse(text: &str, stage: Stage) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, reference)) = rest.split_once("${") {
            let (name, after) = reference.split_once('}').ok_or("a ${ lacks its }")?;
            parts.extend([Part::Text(before.into()), Part::Variable(Variable::named(name, stage)?)]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| *part != Part::Text(String::new()));
        Ok(Self(parts))
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.0
            .iter()
            .filter_map(|part| if let Part::Variable(variable) = part { Some(*variable) } else { None })
    }
}
