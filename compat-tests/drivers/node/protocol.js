// The driver protocol (see ../README.md), for the drivers in JavaScript.

import { createInterface } from "node:readline";

/**
 * @typedef {object} Entry A record.
 * @property {number} partition
 * @property {number} offset
 * @property {number} timestamp
 * @property {Buffer | null} key
 * @property {Buffer | null} value
 * @property {[string, Buffer][]} headers
 */

/**
 * @typedef {object} Request The fields of every operation; each sends only its own.
 * @property {string} op
 * @property {string} topic
 * @property {number} partition
 * @property {number} partitions
 * @property {number} offset
 * @property {number} count
 * @property {number} timestamp
 * @property {string} codec
 * @property {Entry[]} records
 * @property {string} group
 * @property {string} client_id
 * @property {boolean} auto_commit
 * @property {string} name
 * @property {string} value
 * @property {string} transactional_id
 * @property {string[]} values
 * @property {boolean} commit
 * @property {string} url
 * @property {string} call
 * @property {string} subject
 * @property {{format: any, text: string, references: {name: string, subject: string, version: number}[]}} schema
 * @property {object[]} orders
 */

/** @typedef {Record<string, (request: Request) => Promise<unknown>>} Operations */

/** @type {Record<string, string>} For every client that the driver makes, under librdkafka's names. */
export const settings = JSON.parse(process.env.DRIVER_SETTINGS ?? "{}");

/** The client has no way to do what was asked. */
export class Lacks extends Error {}

/**
 * Answers requests until stdin ends.
 * @param {Operations} operations
 * @param {(error: unknown) => number | undefined} errorCode The broker's code, if the error carries one.
 */
export async function serve(operations, errorCode) {
  for await (const line of createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    request.records = request.records?.map(decode);
    try {
      write({ ok: (await operations[request.op](request)) ?? null });
    } catch (error) {
      const failure = { message: String(error), code: errorCode(error) };
      write(error instanceof Lacks ? { lacks: error.message } : { error: failure });
    }
  }
  process.exit();
}

/** @param {Entry} record A record that the subscribed consumer got. */
export function emit(record) {
  write({ record });
}

/**
 * @param {{key: string | null, value: string | null, headers: [string, string][]}} record
 */
function decode(record) {
  const bytes = (/** @type {string | null} */ text) => (text === null ? null : Buffer.from(text, "base64"));
  const headers = record.headers.map(([name, text]) => [name, bytes(text)]);
  return { ...record, key: bytes(record.key), value: bytes(record.value), headers };
}

/** @param {object} message */
function write(message) {
  const line = JSON.stringify(message, (_name, value) =>
    value?.type === "Buffer" ? Buffer.from(value.data).toString("base64") : value,
  );
  process.stdout.write(`${line}\n`);
}
