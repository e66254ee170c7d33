import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

import kafkajs from "kafkajs";

import { Lacks, emit, serve, settings } from "../protocol.js";

/** @import { Entry, Operations } from "../protocol.js" */

const { CompressionTypes, ConfigResourceTypes, Kafka } = kafkajs;

/** @type {Record<string, kafkajs.CompressionTypes>} */
const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

/** @type {kafkajs.logCreator} Its own log goes to stdout, which is the protocol's. */
const logCreator = () => (entry) => console.error(entry.label, entry.log);

const security = settings["sasl.mechanism"] && {
  ssl: { ca: readFileSync(settings["ssl.ca.location"]) },
  sasl: /** @type {kafkajs.SASLOptions} */ ({
    mechanism: settings["sasl.mechanism"].toLowerCase(),
    username: settings["sasl.username"],
    password: settings["sasl.password"],
  }),
};

const connect = (/** @type {string | undefined} */ clientId = undefined) =>
  new Kafka({ brokers: [process.argv[2]], clientId, logCreator, ...security });

const admin = connect().admin();

/** @type {kafkajs.Consumer} */
let member;

/** @type {kafkajs.Producer} */
let transactional;

/** @type {kafkajs.Transaction} */
let transaction;

/** @type {Map<number, kafkajs.TopicPartitionOffset>} */
const positions = new Map();

/**
 * @param {kafkajs.EachMessagePayload} got
 * @returns {Entry}
 */
function asEntry({ partition, message }) {
  /** @type {[string, Buffer][]} */
  const headers = Object.entries(message.headers ?? {}).flatMap(([name, values]) =>
    [values].flat().map((value) => /** @type {[string, Buffer]} */ ([name, value])),
  );
  const { key, value } = message;
  return { partition, offset: Number(message.offset), timestamp: Number(message.timestamp), key, value, headers };
}

/**
 * @param {Entry} record
 * @returns {kafkajs.Message}
 */
function asMessage({ key, value, timestamp, headers }) {
  /** @type {Record<string, Buffer[]>} */
  const byName = {};
  headers.forEach(([name, bytes]) => (byName[name] ??= []).push(bytes));
  return { key, value, timestamp: String(timestamp), headers: byName };
}

async function lacksGroupType() {
  throw new Lacks("it has only classic groups");
}

/** @type {Operations} */
const operations = {
  version: async () => createRequire(import.meta.url)("kafkajs/package.json").version,

  async produce({ topic, codec, records }) {
    if (!(codec in CODECS)) {
      throw new Lacks("it has only gzip built in");
    }
    const producer = connect().producer();
    await producer.connect();
    await producer.send({ topic, compression: CODECS[codec], messages: records.map(asMessage) });
    await producer.disconnect();
  },

  // KafkaJS consumes only as a member of a group, and by default only what is committed.
  async read({ topic, partition, offset, count }) {
    const groupId = randomUUID();
    await admin.setOffsets({ groupId, topic, partitions: [{ partition, offset: String(offset) }] });
    const consumer = connect().consumer({ groupId });
    await consumer.subscribe({ topic });
    /** @type {Entry[]} */
    const records = [];
    await new Promise((resolve, reject) => {
      const eachMessage = async (/** @type {kafkajs.EachMessagePayload} */ got) => {
        if (got.partition === partition && records.push(asEntry(got)) === count) {
          resolve(undefined);
        }
      };
      consumer.run({ eachMessage }).catch(reject);
    });
    await consumer.disconnect();
    return records.slice(0, count);
  },

  async offset_at({ topic, partition, timestamp }) {
    const found = await admin.fetchTopicOffsetsByTimestamp(topic, timestamp);
    return Number(found.find((entry) => entry.partition === partition)?.offset);
  },

  async subscribe({ topic, group, client_id, auto_commit }) {
    member = connect(client_id).consumer({ groupId: group });
    await member.subscribe({ topic, fromBeginning: true });
    await member.run({
      autoCommit: auto_commit,
      async eachMessage(got) {
        const record = asEntry(got);
        positions.set(record.partition, { topic, partition: record.partition, offset: String(record.offset + 1) });
        emit(record);
      },
    });
  },

  join_consumer_group: lacksGroupType,
  join_by_pattern: lacksGroupType,
  join_share_group: lacksGroupType,

  commit: () => member.commitOffsets([...positions.values()]),

  unsubscribe: () => member.disconnect(),

  async init_transactions({ transactional_id }) {
    transactional = connect().producer({ transactionalId: transactional_id });
    await transactional.connect();
  },

  async begin_transaction({ topic, values }) {
    transaction = await transactional.transaction();
    await transaction.send({ topic, messages: values.map((value) => ({ value })) });
  },

  async send_offset({ group, topic, offset }) {
    const partitions = [{ partition: 0, offset: String(offset) }];
    await transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic, partitions }] });
  },

  end_transaction: ({ commit }) => (commit ? transaction.commit() : transaction.abort()),

  async list_topics() {
    const { topics } = await admin.fetchTopicMetadata();
    return Object.fromEntries(topics.map((topic) => [topic.name, topic.partitions.length]));
  },

  async create_topic({ topic, partitions }) {
    await admin.createTopics({ topics: [{ topic, numPartitions: partitions }] });
  },

  async set_partition_count({ topic, partitions }) {
    await admin.createPartitions({ topicPartitions: [{ topic, count: partitions }] });
  },

  delete_topic: ({ topic }) => admin.deleteTopics({ topics: [topic] }),

  async topic_setting({ topic, name }) {
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames: [name] }];
    const described = await admin.describeConfigs({ resources, includeSynonyms: false });
    return described.resources[0].configEntries[0].configValue;
  },

  async set_topic_setting({ topic, name, value }) {
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries: [{ name, value }] }];
    await admin.alterConfigs({ resources, validateOnly: false });
  },

  list_groups: async () => (await admin.listGroups()).groups.map((group) => group.groupId),

  async describe_group({ group }) {
    return (await admin.describeGroups([group])).groups[0].members.map((each) => each.clientId);
  },

  async delete_group({ group }) {
    await admin.deleteGroups([group]);
  },

  async delete_records({ topic, partition, offset }) {
    // deleteTopicRecords looks for the leader in metadata that it does not load itself.
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions: [{ partition, offset: String(offset) }] });
  },

  // Slow to load, and most scenarios have no use for it.
  registry: async (request) => (await import("./registry.js")).call(request, operations),
};

await admin.connect();
await serve(operations, (error) => (error instanceof kafkajs.KafkaJSProtocolError ? error.code : Object(error).status));
