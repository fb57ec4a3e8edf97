// Calls to the studio's server. Each carries the start-up token.

const token = new URLSearchParams(location.search).get("token");

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** `path` is a list of segments below /api/profiles. A Blob is sent as it is, and any other body as JSON. */
export async function call(method, path, body, { signal, query = "" } = {}) {
  let response;
  try {
    response = await fetch(["/api/profiles", ...path.map(encodeURIComponent)].join("/") + query, {
      method,
      signal,
      headers: { "X-Studio-Token": token },
      body: body instanceof Blob ? body : JSON.stringify(body),
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new Failure("The studio has stopped. Start it again, and open the address that it prints.", 0);
  }
  const answer = await response.json();
  if (!response.ok) throw new Failure(asSentence(answer.error), response.status);
  return answer;
}

/** Messages are written to follow "Error: ". Only a first word that cannot be a name gets a capital. */
export function asSentence(message) {
  return message.replace(
    /^(?:an?|the|there|this|that|two|to|only|cannot|no) /,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
}
