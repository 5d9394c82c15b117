SELECT brand_id, min(price)::numeric(10, 2) AS lowest_price
FROM product
WHERE brand_id IS NOT NULL
GROUP BY brand_id
