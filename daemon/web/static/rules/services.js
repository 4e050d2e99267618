// The services that a rule can send to: what each asks for, and the URL that this makes.

import { secretField, textField } from "../core/fields.js";

/** @import { Field } from "../core/fields.js" */
/** @import { Values } from "../core/form.js" */

/**
 * @typedef {object} Service
 * @property {string} title
 * @property {"notify" | "webhook"} kind
 * @property {() => Field[]} fields
 * @property {(values: Values) => string} url
 */

const required = true;
const encode = encodeURIComponent;

/** @type {Service[]} */
export const SERVICES = [
  {
    title: "ntfy",
    kind: "notify",
    fields: () => [
      textField("server", "Server", {
        required,
        hint: "Your own, or ntfy.sh. Start with http:// if it has no certificate.",
      }),
      textField("topic", "Topic", {
        required,
        pattern: "[\\w\\-]+",
        title: "Letters, digits, - and _",
        hint: "Subscribe to it in the ntfy app. On ntfy.sh anyone who knows it can read it, so make it long.",
      }),
      secretField("token", "Access token, if it needs one"),
    ],
    url({ server, topic, token }) {
      const host = server.replace(/^\w+:\/\/|\/+$/g, "");
      return `${/^(http|ntfy):/i.test(server) ? "ntfy" : "ntfys"}://${host}/${topic}${token ? `?token=${encode(token)}` : ""}`;
    },
  },
  {
    title: "Telegram",
    kind: "notify",
    fields: () => [
      secretField("token", "Bot token", { required }),
      textField("chat", "Chat id", { required }),
    ],
    url: ({ token, chat }) => `tgram://${token.trim()}/${encode(chat)}`,
  },
  {
    title: "E-mail",
    kind: "notify",
    fields: () => [
      textField("server", "SMTP server", {
        required,
        placeholder: "mail.example.com",
        hint: "It must offer STARTTLS. Add :PORT unless that is 587.",
      }),
      textField("user", "User name", { required }),
      secretField("password", "Password", { required }),
      textField("from", "From", { required, type: "email" }),
      textField("to", "To", { required, type: "email" }),
    ],
    url({ server, user, password, from, to }) {
      const query = Object.entries({ smtp: server.replace(/:\d+$/, ""), user, pass: password, from, to });
      return `mailtos://${server}?${query.map(([key, value]) => `${key}=${encode(value)}`).join("&")}`;
    },
  },
  {
    title: "Pushover",
    kind: "notify",
    fields: () => [
      secretField("user", "User key", { required }),
      secretField("token", "Application token", { required }),
    ],
    url: ({ user, token }) => `pover://${encode(user.trim())}@${encode(token.trim())}`,
  },
  {
    title: "Webhook",
    kind: "webhook",
    fields: () => [
      textField("url", "URL", { required, inputMode: "url", hint: "It gets each alert as JSON." }),
    ],
    url: ({ url }) => url,
  },
  {
    title: "Other service",
    kind: "notify",
    fields: () => [
      textField("url", "Apprise URL", {
        required,
        inputMode: "url",
        hint: "Of any service that Apprise supports.",
      }),
    ],
    url: ({ url }) => url,
  },
];
