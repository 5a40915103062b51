// Requests to the server.

/** The server answered with an error, and so changed nothing. */
export class RequestError extends Error {}

/** No answer arrived, so the request may or may not have taken effect. */
export class ConnectionError extends Error {}

/** Identifies this tab, so that the server can tell its edits from those of other tabs. */
export const TAB_ID = crypto.randomUUID();

/**
 * Run an operation of api.py.
 * @param {string} route
 * @param {object} body
 * @returns {Promise<ArrayBuffer>}
 */
export async function requestBytes(route, body) {
  let response;
  let content;
  try {
    response = await fetch(`api/${route}`, { method: "POST", body: JSON.stringify(body) });
    content = await response.arrayBuffer();
  } catch (cause) {
    throw new ConnectionError("The server did not answer.", { cause });
  }
  if (!response.ok) throw new RequestError(new TextDecoder().decode(content));
  return content;
}

/**
 * @param {string} route
 * @param {object} body
 */
export async function requestJson(route, body) {
  return JSON.parse(new TextDecoder().decode(await requestBytes(route, body)));
}
