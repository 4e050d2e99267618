blueprint:
  name: sightd alert notification
  description: Sends a notification with the image whenever one of sightd's alert rules fires.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    rule:
      name: Rule
      description: Its name in sightd's config, such as `porch` for `[alerts.porch]`.
      selector:
        text:
    image:
      name: Image
      description: The rule's image entity, such as `image.sightd_porch_alert`.
      selector:
        entity:
          filter:
            domain: image
            integration: mqtt
    notify_action:
      name: Notification action
      description: For the companion app, `notify.mobile_app_` and the phone's name.
      default: notify.notify
      selector:
        text:
    max_age:
      name: Oldest alert to send
      description: After an outage of the broker, sightd sends the alerts that it could not send before.
      default: 60
      selector:
        number:
          min: 1
          max: 10080
          unit_of_measurement: min
          mode: box
    prefix:
      name: Topic prefix
      description: The `prefix` in sightd's `[mqtt]` table.
      default: sightd
      selector:
        text:

mode: queued
max: 50

trigger_variables:
  prefix: !input prefix

triggers:
  - trigger: mqtt
    topic: "{{ prefix }}/alert/#"

variables:
  rule: !input rule
  image: !input image
  max_age: !input max_age
  alert: "{{ trigger.payload_json }}"
  age_minutes: "{{ (now().timestamp() - alert.time) / 60 }}"

conditions:
  - "{{ alert.rule == rule | string and age_minutes <= max_age }}"

actions:
  - action: !input notify_action
    data:
      title: "sightd: {{ alert.camera }}"
      message: >-
        {{ alert.message }}{{ alert.time | timestamp_custom(' (at %H:%M)') if age_minutes > 1 else '' }}
      # The tag makes an alert that is delivered twice replace itself; Apple allows it 64 bytes.
      # Without `priority` and `ttl`, Android holds a notification until the screen is on.
      # Android opens `clickAction`, and iOS `url`.
      data: >-
        {{ dict({'tag': 'sightd-' ~ alert.time ~ '-' ~ (alert.camera | slugify)[:16] ~ '-' ~ (alert.rule | slugify)[:16],
                 'priority': 'high', 'ttl': 0, 'push': {'interruption-level': 'time-sensitive'}}.items() | list
                + ([('image', '/api/image_proxy/' ~ image)] if alert.object else [])
                + ([('clickAction', alert.link), ('url', alert.link)] if alert.link is defined else [])) }}
