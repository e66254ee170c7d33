//! One picture of a group, whichever of the two protocols its members speak.

use std::collections::BTreeSet;

use crate::client::{Attempt, Client, Coordinator, Failure, Partition, Refusal};
use crate::protocol::messages::consumer_group_describe_response::{self as consumer, Assignment};
use crate::protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, describe_groups_response as classic,
};
use crate::protocol::{Malformed, Reader, ResponseError, own};

/// Of a classic group. `protocol::decode` does not see the partitions in them, of which this allows a million.
const MAX_ASSIGNMENT_BYTES: usize = 4 << 20;

pub(super) struct Group {
    pub coordinator: Coordinator,
    pub state: String,
    pub assignor: String,
    pub epoch: Option<i32>,
    pub target_epoch: Option<i32>,
    pub members: Vec<Member>,
}

#[derive(Default)]
pub(super) struct Member {
    pub id: String,
    pub instance_id: String,
    pub host: String,
    pub client_id: String,
    pub epoch: Option<i32>,
    pub assignment: BTreeSet<Partition>,
    pub target: BTreeSet<Partition>,
    /// Whether it speaks the consumer protocol, in a group that may have both kinds.
    pub upgraded: Option<bool>,
}

impl Group {
    pub fn fetch(client: &mut Client, name: &str) -> Attempt<Self> {
        let mut group = Self::ask(client, name)?;
        group.members.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(group)
    }

    fn ask(client: &mut Client, name: &str) -> Attempt<Self> {
        client.retry(|client| {
            let coordinator = client.coordinator(name)?;
            let broker = client.broker(coordinator.id)?;
            let mut not_found = None;
            if broker.version::<ConsumerGroupDescribeRequest>().is_some() {
                let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![own(name).into()]);
                let group = broker.call(&request)?.groups.pop().ok_or_else(|| Failure::left_out(name))?;
                match Refusal::check(group.error_code, group.error_message.as_ref()) {
                    Ok(()) => return Ok(Self::of_consumers(coordinator, group)),
                    Err(refusal) if refusal.error == ResponseError::GroupIdNotFound => {
                        not_found = Some(refusal)
                    }
                    Err(refusal) if refusal.error == ResponseError::UnsupportedVersion => {}
                    Err(refusal) => return Err(refusal.into()),
                }
            }
            let request = DescribeGroupsRequest::default().with_groups(vec![own(name).into()]);
            let group = broker.call(&request)?.groups.pop().ok_or_else(|| Failure::left_out(name))?;
            Refusal::check(group.error_code, group.error_message.as_ref()).map_err(|refusal| {
                not_found.filter(|first| first.error == refusal.error).unwrap_or(refusal)
            })?;
            Self::classic(coordinator, group)
        })
    }

    fn of_consumers(coordinator: Coordinator, group: consumer::DescribedGroup) -> Self {
        let partitions = |assignment: &Assignment| {
            let topics = assignment.topic_partitions.iter();
            topics
                .flat_map(|it| it.partitions.iter().map(|index| Partition::new(&it.topic_name, *index)))
                .collect()
        };
        let members = group.members.iter().map(|member| Member {
            id: member.member_id.to_string(),
            instance_id: member.instance_id.as_deref().unwrap_or_default().into(),
            host: member.client_host.to_string(),
            client_id: member.client_id.to_string(),
            epoch: Some(member.member_epoch),
            assignment: partitions(&member.assignment),
            target: partitions(&member.target_assignment),
            upgraded: (member.member_type >= 0).then_some(member.member_type == 1),
        });
        Self {
            coordinator,
            state: group.group_state.to_string(),
            assignor: group.assignor_name.to_string(),
            epoch: Some(group.group_epoch),
            target_epoch: Some(group.assignment_epoch),
            members: members.collect(),
        }
    }

    fn classic(coordinator: Coordinator, group: classic::DescribedGroup) -> Attempt<Self> {
        let (name, protocol) = (group.group_id.as_str(), group.protocol_type.as_str());
        if !matches!(protocol, "" | "consumer") {
            return Err(Failure::Impossible(format!(
                "java.lang.IllegalArgumentException: GroupId {name} is not a consumer group ({protocol})."
            )));
        }
        if group.members.iter().map(|member| member.member_assignment.len()).sum::<usize>()
            > MAX_ASSIGNMENT_BYTES
        {
            return Err(Failure::NoAnswer(format!(
                "the assignments of {name} exceed {MAX_ASSIGNMENT_BYTES} bytes"
            )));
        }
        let members = group.members.iter().map(|member| Member {
            id: member.member_id.to_string(),
            instance_id: member.group_instance_id.as_deref().unwrap_or_default().into(),
            host: member.client_host.to_string(),
            client_id: member.client_id.to_string(),
            // These bytes are the group leader's, and are empty during a rebalance.
            assignment: read_assignment(&member.member_assignment).unwrap_or_default(),
            ..Member::default()
        });
        Ok(Self {
            coordinator,
            state: group.group_state.to_string(),
            assignor: group.protocol_data.to_string(),
            epoch: None,
            target_epoch: None,
            members: members.collect(),
        })
    }
}

/// Every version begins with the same fields.
fn read_assignment(bytes: &[u8]) -> Result<BTreeSet<Partition>, Malformed> {
    let mut reader = Reader::new(bytes);
    let _version = reader.i16()?;
    let topics: Vec<Vec<Partition>> = reader.array(|reader| {
        let topic = own(reader.string()?).into();
        reader.array(|reader| Ok(Partition::new(&topic, reader.i32()?)))
    })?;
    Ok(topics.into_iter().flatten().collect())
}
