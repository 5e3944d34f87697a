# air-routes (Kelvin R. Lawrence, Apache-2.0), in Neptune's CSV: vertex and edge types come from `~label`.
#   graphbuilder build examples/air-routes.yaml --set defaults.folder=/path/to/air-routes
name: air_routes
out: ../graphs/air-routes
sources:
  nodes: air-routes-latest-nodes.csv*
  edges: air-routes-latest-edges.csv*
vertices:
  Node:
    from: nodes
    type: {column: ~label}
    key: ~id
    caption: description
    properties:
      code: {column: "code:string"}
      description: {column: "desc:string"}
      runways: {column: "runways:int", type: int}
      lat: {column: "lat:double", type: double}
      lon: {column: "lon:double", type: double}
edges:
  Edge:
    from: edges
    type: {column: ~label}
    key: ~id
    source: {type: Node, key: ~from}    # whichever of Node's types has this key
    target: {type: Node, key: ~to}
    properties: {dist: {column: "dist:int", type: int}}
