// The fields of each AuthScheme. What is typed goes into `pending`; a secret that is set is never shown again.

import { optionNamed, store } from "../store.js";
import { h } from "./dom.js";
import { choice, field, notice, textBox } from "./parts.js";

const SECRET = { secret: true };
const LOGIN = { User: ["User", { secret: true, visible: true }], Password: ["Password", SECRET] };
// Each scheme's title, and its options with their labels.
const SCHEMES = {
  "": ["None", {}],
  Basic: ["Basic", LOGIN],
  Digest: ["Digest", LOGIN],
  Bearer: ["Bearer token", { Token: ["Token", SECRET] }],
  ApiKey: [
    "API key",
    {
      ApiKeyName: ["Key name", { example: "X-Api-Key" }],
      ApiKeyIn: ["Sent in", { choices: { "": "A header", query: "The query" } }],
      ApiKey: ["API key", SECRET],
    },
  ],
  OAuth: [
    "OAuth 2",
    {
      OAuthGrantType: [
        "Grant",
        { choices: { "": "Automatic", CLIENT: "Client credentials", CODE: "Authorization code" } },
      ],
      OAuthAccessTokenURL: ["Token address"],
      OAuthAuthorizationURL: ["Sign-in address", { example: "Only for an authorization code" }],
      OAuthClientId: ["Client id", SECRET],
      OAuthClientSecret: ["Client secret", SECRET],
      Scope: ["Scope"],
    },
  ],
  AwsSigV4: [
    "AWS signature",
    {
      AwsService: ["Service", { example: "execute-api" }],
      AwsRegion: ["Region", { example: "us-east-1" }],
      AwsAccessKey: ["Access key", SECRET],
      AwsSecretKey: ["Secret key", SECRET],
      AwsSessionToken: ["Session token", SECRET],
    },
  ],
  Route: [
    "Login call",
    {
      AuthRouteURI: ["Login address"],
      AuthRouteBody: [
        "Login body",
        { secret: true, visible: true, example: '{"name": "{user}", "password": "{password}"}' },
      ],
      AuthRouteTokenPath: ["Token path", { example: "/session/token" }],
      AuthRouteHeader: ["Token header", { example: "Authorization" }],
      AuthRoutePrefix: ["Token prefix", { example: "Bearer" }],
      ...LOGIN,
    },
  ],
};

function valueOf(name, pending) {
  return pending[name] ?? optionNamed(name)?.value ?? "";
}

export function schemeOf(pending) {
  const written = valueOf("AuthScheme", pending);
  const name = Object.keys(SCHEMES).find((each) => (each || "none").toLowerCase() === written.toLowerCase()) ?? written;
  return { name, title: SCHEMES[name]?.[0] ?? name };
}

export function optionBox(name, label, pending, { secret, visible, example } = {}) {
  const isHidden = optionNamed(name)?.value === null;
  return textBox(pending, name, label, {
    value: valueOf(name, pending),
    type: (secret || isHidden) && !visible ? "password" : "text",
    autocomplete: "new-password",
    placeholder: isHidden ? "Set, and not shown" : example,
    oninput({ target }) {
      // An emptied box leaves a hidden value as it is.
      if (isHidden && !target.value) delete pending[name];
      else pending[name] = target.value;
    },
  });
}

export function authFields(pending, redraw) {
  const scheme = schemeOf(pending).name;
  const choose = (name) => (value) => {
    pending[name] = value;
    redraw();
  };
  const titles = Object.fromEntries(Object.entries(SCHEMES).map(([name, [title]]) => [name, title]));
  const fields = Object.entries(SCHEMES[scheme]?.[1] ?? {}).map(([name, [label, traits = {}]]) =>
    field(
      label,
      traits.choices
        ? choice(valueOf(name, pending), traits.choices, label, choose(name))
        : optionBox(name, label, pending, traits),
    ),
  );
  return h(
    "div.pad.stack",
    h("div.fields", field("Scheme", choice(scheme, titles, "Scheme", choose("AuthScheme"))), fields),
    scheme &&
      secretsNotice(scheme === "OAuth" ? " An authorization code needs that login before the first request." : ""),
  );
}

export function secretsNotice(more = "") {
  const command = h("code", `apivtab login -p ${store.profile.path}`);
  return notice("note", "Secrets stay in memory until the studio stops. To keep them, run ", command, ".", more);
}
