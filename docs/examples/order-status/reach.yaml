connectors:
  fulfilment:
    kind: http
    description: The order service
    settings:
      url: https://orders.example.com/api
      auth: {type: bearer, token: {env: ORDERS_TOKEN}}
    operations:
      get_order:
        description: Look up one order and its present status.
        effect: read
        binding: {method: GET, path: "/orders/{order_id}"}
        input:
          type: object
          properties:
            order_id: {type: string, description: The order's number.}
          required: [order_id]
      set_status:
        description: Mark a paid order as shipped, or cancel it.
        effect: write
        risk: low
        binding: {method: PATCH, path: "/orders/{order_id}"}
        input:
          type: object
          properties:
            order_id: {type: string, description: The order's number.}
            status: {type: string, enum: [shipped, cancelled], description: The new status.}
          required: [order_id, status]
        resource: "order:{order_id}" # Writes to one order take turns.
        summary: "Set order {order_id} to {status}"
        preview: {operation: get_order, payload: {order_id: "{order_id}"}}
        prechecks: # Made again under the order's lock, just before the write.
          - operation: get_order
            payload: {order_id: "{order_id}"}
            when: result.status == 'paid'
            message: The order has already been shipped or cancelled.

roles:
  order-clerk:
    rules:
      - allow: fulfilment.get_order
      - allow: fulfilment.set_status
        window: {days: [mon, tue, wed, thu, fri], start: "09:00", end: "18:00", timezone: Asia/Shanghai}
      - hold: fulfilment.set_status
        when: payload.status == 'cancelled'

agents:
  warehouse:
    roles: [order-clerk]
    rules:
      - deny: fulfilment.set_status
        when: payload.status != 'shipped'
  customer-desk:
    roles: [order-clerk]
    rules:
      - deny: fulfilment.set_status
        when: payload.status != 'cancelled'
