# A shop's tables in Postgres. The credentials stay out of the spec:
#   GRAPHBUILDER_CONN_SHOP=postgresql://USER:PASSWORD@HOST/shop graphbuilder build examples/postgres.yaml
name: shop
out: ../graphs/shop
sources:
  products: {connection: shop, query: "SELECT sku, name, price FROM products"}
  orders:
    connection: shop
    query: SELECT id, customer, sku, quantity, placed_at FROM orders WHERE NOT cancelled
    range_column: id
vertices:
  Product: {from: products, key: sku, properties: {name: string, price: "decimal(10,2)"}}
edges:
  ORDERED:
    from: orders
    key: id
    source: {type: Customer, key: customer}
    target: {type: Product, key: sku}
    weight: quantity
    properties: [placed_at]
