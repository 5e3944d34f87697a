# Two customer systems become one graph of people, whose shared devices give fraud rings away.
#   python examples/fraud/make_data.py examples/fraud/data
#   graphbuilder run examples/fraud/graph.yaml
name: fraud
out: graph
defaults: {folder: data}
sources:
  crm: crm.csv
  shop: {path: shop.csv, select: {email: lower(mail)}}
  events: {path: events/, explode: devices}
  codes: {path: codes.xlsx, sheet: mcc}
  payments:
    database: bank.sqlite
    query: SELECT account, merchant, mcc, amount FROM payments
    lookup: {from: codes, on: mcc, take: [category]}
vertices:
  Person:
    from: [crm, shop]
    key: id
    caption: name
    properties: {name: string, born: date, email: string, phone: string}
    merge: {collect: [email, phone], prefer: [crm, shop], latest: seen}
edges:
  USED:
    from: events
    source: {type: Person, key: account}
    target: {type: Device, key: devices.id}
    weight: devices.trust
    merge: {weight: min}
  PAID:
    from: payments
    source: {type: Person, key: account}
    target: {type: Merchant, key: merchant}
    weight: amount
    properties: [category]
transform:
  dangling: drop # the events and payments of deleted accounts
  resolve:
    Person: {match: [email, phone, [name, born]], max_shared: 20}
  project:
    SHARES_DEVICE: {edges: USED, via: target, max_degree: 20}
gates:
  properties: {Person: {name: {not_null: true}}, USED: {weight: {min: 0, max: 1}}}
refresh:
  components: {edges: SHARES_DEVICE}
load: {into: fraud.lbug}
