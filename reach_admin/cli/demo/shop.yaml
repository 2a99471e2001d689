# The demo's configuration. It fills in each connector's address and the shop's token.
connectors:
  orders:
    kind: http
    description: The sample shop's order service
    resilience: {backoff: 0.1}
    probe: {operation: check_health}
    operations:
      get_order:
        description: Look up one order. Use it before answering about status, delivery or a refund.
        effect: read
        binding: {method: GET, path: "/orders/{order_id}"}
        input: &one_order
          type: object
          properties:
            order_id: &order_id {type: string, description: "The order's number, such as 10086."}
          required: [order_id]
        resource: "order:{order_id}"
        sensitive: [customer.phone]
      track_parcel:
        description: Ask the carrier where an order's parcel is. Use it when a customer asks about delivery.
        effect: read
        binding: {method: GET, path: "/orders/{order_id}/tracking"}
        input: *one_order
        resource: "order:{order_id}"
      refund:
        description: Refund part or all of an order to the card that paid. Look the order up first.
        effect: write
        risk: low
        binding: {method: POST, path: "/orders/{order_id}/refunds"}
        input:
          type: object
          properties:
            order_id: *order_id
            amount: {type: number, exclusiveMinimum: 0, description: How much to give back.}
          required: [order_id, amount]
        resource: "order:{order_id}"
        tags: [money]
        summary: "Refund {amount} on order {order_id}"
        preview: {operation: get_order, payload: {order_id: "{order_id}"}}
        idempotency_header: Idempotency-Key
      resend_receipt:
        description: Email an order's receipt again. Use it when a customer cannot find theirs.
        effect: write
        risk: low
        binding: {method: POST, path: "/orders/{order_id}/receipts"}
        input: *one_order
        resource: "order:{order_id}"
        summary: "Send the receipt of order {order_id} again"
      delete_order:
        description: Delete an order for good. Use it only for orders that were made as a test.
        effect: write
        binding: {method: DELETE, path: "/orders/{order_id}"}
        input: *one_order
        resource: "order:{order_id}"
        tags: [delete]
        summary: "Delete order {order_id}"
      check_health:
        description: Check that the shop is open and accepts our token. Use it when other calls fail.
        effect: read
        binding: {method: GET, path: /health}
  order-db:
    kind: sql
    description: The sample shop's database
    settings: {tables: [orders, refunds], hidden_columns: [orders.phone]}
    builtins: [sql.query, sql.execute, sql.schema]
roles:
  reader:
    description: Every read, and no write
    rules: [{allow: "*.*", effect: read}]
agents:
  support-agent:
    description: Answers customers, and refunds up to 100 by itself
    rules:
      - allow: orders.*
      - hold: orders.refund
        when: payload.amount > 100
      - deny: "*.*"
        tags: [delete]
  reporting-agent:
    description: Writes the daily sales report
    roles: [reader]
