connectors:
  order-records:
    kind: sql
    description: The shop's order database
    settings: {url: {env: ORDER_DB_URL}}
    operations:
      find_order:
        description: Look up an order's customer and tracking number. Use it first for any question on an order.
        effect: read
        binding: {sql: "SELECT id, customer_id, tracking_no, phone FROM orders WHERE id = :order_id"}
        input:
          type: object
          properties:
            order_id: {type: integer, description: The order's number.}
          required: [order_id]
        sensitive: [phone]
        result: {select: "rows[0]", mask: [phone]}
        save_as: order

  shipping:
    kind: http
    description: The carrier's tracking service
    settings:
      url: https://carrier.example.com/v2
      auth: {type: bearer, token: {env: CARRIER_TOKEN}}
    operations:
      track:
        description: Find where a parcel is and how many days late it is.
        effect: read
        binding: {method: GET, path: "/shipments/{tracking_no}"}
        input:
          type: object
          properties:
            tracking_no: {type: string, description: The carrier's tracking number.}
          required: [tracking_no]

  coupons:
    kind: http
    description: The coupon service
    settings:
      url: https://coupons.example.com
      auth: {type: bearer, token: {env: COUPON_TOKEN}}
    operations:
      issue:
        description: Give a customer a coupon, to make up for a late or damaged order.
        effect: write
        risk: low
        binding: {method: POST, path: /coupons}
        input:
          type: object
          properties:
            customer_id: {type: string, description: The customer's id.}
            amount: {type: integer, minimum: 1, description: Its value in yuan.}
          required: [customer_id, amount]
        summary: "Give the customer {customer_id} a coupon of {amount} yuan"

agents:
  order-helper:
    rules:
      - allow: order-records.find_order
      - allow: shipping.track
      - allow: coupons.issue
        budget: {sum: amount, limit: 2000}
      - hold: coupons.issue
        when: payload.amount > 50
