// The calls of the `registry` operation.

import { createRequire } from "node:module";

import { SchemaRegistry } from "@kafkajs/confluent-schema-registry";

import { Lacks } from "../protocol.js";

/** @import { Entry, Operations, Request } from "../protocol.js" */

/**
 * Makes a new client for each call, so that no answer comes from a cache.
 * @param {Request} request
 * @param {Operations} operations
 */
export async function call(request, operations) {
  const registry = new SchemaRegistry({ host: request.url });

  /** @param {string} subject */
  async function register(subject) {
    const { format, text, references } = request.schema;
    const named = references.map(({ name, subject, version }) => ({ name, subject, version }));
    return (await registry.register({ type: format, schema: text, references: named }, { subject })).id;
  }

  switch (request.call) {
    case "version":
      return createRequire(import.meta.url)("@kafkajs/confluent-schema-registry/package.json").version;
    case "register":
      return register(request.subject);
    case "send": {
      const id = await register(`${request.topic}-value`);
      const values = await Promise.all(request.orders.map((order) => registry.encode(id, order)));
      const blank = { partition: 0, offset: 0, timestamp: Date.now(), key: null, headers: [] };
      return operations.produce({ ...request, codec: "none", records: values.map((value) => ({ ...blank, value })) });
    }
    case "receive": {
      const records = /** @type {Entry[]} */ (await operations.read({ ...request, partition: 0, offset: 0 }));
      return Promise.all(records.map(({ value }) => value && registry.decode(value)));
    }
    case "manage":
      throw new Lacks("it has no calls to list or delete");
  }
  throw new Error(`unknown call ${request.call}`);
}
